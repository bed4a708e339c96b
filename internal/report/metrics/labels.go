package metrics

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nolinger/nolinger/probe"
)

// maxLabelBytes keeps one long path or label from weighing on every scrape.
const maxLabelBytes = 256

// takenLabels are those of a probe's series, and those that Prometheus, the PodMonitor and the alerts add.
var takenLabels = append([]string{"result", "target", "reason", "job", "instance", "node", "le", "quantile", "alertname", "alertstate"}, probeLabels...)

var notInLabelName = regexp.MustCompile(`[^a-zA-Z0-9_]`)

// A CopiedLabel is a probe's label Key, which its series have as Name.
type CopiedLabel struct{ Name, Key string }

// ParseLabels reads items of the form KEY or NAME=KEY. In a name, what Prometheus does not allow becomes an underscore.
func ParseLabels(items []string) (copied []CopiedLabel, err error) {
	for _, item := range items {
		name, key, renamed := strings.Cut(item, "=")
		if !renamed {
			key = name
		}
		label := CopiedLabel{notInLabelName.ReplaceAllString(strings.TrimSpace(name), "_"), strings.TrimSpace(key)}
		twin := slices.IndexFunc(copied, func(other CopiedLabel) bool { return other.Name == label.Name })
		var fault string
		switch {
		case !utf8.ValidString(item):
			return nil, fmt.Errorf("%q is not UTF-8", item)
		case label.Name == "" || label.Key == "":
			return nil, fmt.Errorf("%q is not KEY or NAME=KEY", item)
		case slices.Contains(takenLabels, label.Name):
			fault = "nolinger or Prometheus sets that label"
		case strings.HasPrefix(label.Name, "__") || '0' <= label.Name[0] && label.Name[0] <= '9':
			fault = "a name cannot begin with a digit or two underscores"
		case twin >= 0 && copied[twin] != label:
			fault = fmt.Sprintf("so is %q", copied[twin].Key)
		case twin < 0:
			copied = append(copied, label)
		}
		if fault != "" {
			return nil, fmt.Errorf("%q would be named %s, but %s; give it another name, as in %q", label.Key, label.Name, fault, "NAME="+label.Key)
		}
	}
	return copied, nil
}

// copiedLabels leaves out those that the probe lacks: with honor_labels, an empty one would erase the scrape target's.
func (m *Metrics) copiedLabels(spec *probe.Spec) (names, values []string) {
	labels := spec.Labels
	if len(m.Labels) > 0 && labels == nil && spec.Container != nil && m.PodLabels != nil {
		labels = m.PodLabels(spec.Container.PodUID)
	}
	for _, label := range m.Labels {
		if value := labels[label.Key]; value != "" {
			names, values = append(names, label.Name), append(values, shortLabel(value))
		}
	}
	return names, values
}

func shortLabel(text string) string {
	if len(text) <= maxLabelBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxLabelBytes], "") + "…"
}
