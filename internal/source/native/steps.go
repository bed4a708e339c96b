package native

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"

	"github.com/nolinger/nolinger/internal/document"
	"github.com/nolinger/nolinger/internal/source"
	"github.com/nolinger/nolinger/probe"
)

// decodeSteps also estimates the bytes that the steps take.
func decodeSteps(f document.Field) (steps []probe.Step, size int, err error) {
	err = f.Items(func(item document.Field) error {
		step, patternSize, err := decodeStep(item)
		steps, size = append(steps, step), size+source.ItemSize+patternSize+len(step.Send)
		return err
	})
	return steps, size, err
}

// stepParts are in the order in which they happen.
var stepParts = []string{"expect", "send", "starttls"}

func decodeStep(item document.Field) (step probe.Step, size int, err error) {
	latest := 0
	err = item.Fields(stepParts, func(f document.Field) (err error) {
		place := slices.Index(stepParts, f.Key)
		if place < latest {
			return f.Errorf("within a step this comes before %s; to have it come after, begin a new step", stepParts[latest])
		}
		switch latest = place; f.Key {
		case "expect":
			step.Expect, size, err = decodePattern(f)
		case "send":
			step.Send, err = decodeSend(f, step.Expect)
		case "starttls":
			step.StartTLS, err = f.Bool()
		}
		return err
	})
	if err == nil && step == (probe.Step{}) {
		err = item.Errorf("a step needs expect, send or starttls")
	}
	return step, size, err
}

var dollar = regexp.MustCompile(`\$(\{\w+\})?`)

// decodeSend doubles each $ that does not begin a group's name, so that one in a password is sent.
func decodeSend(f document.Field, expect string) (string, error) {
	text, err := f.Verbatim()
	if err != nil || expect == "" {
		return text, err
	}
	parsed, err := syntax.Parse(expect, syntax.Perl)
	if err != nil {
		return "", err
	}
	groups := parsed.CapNames()
	for i := range parsed.MaxCap() + 1 {
		groups = append(groups, strconv.Itoa(i))
	}
	text = dollar.ReplaceAllStringFunc(text, func(found string) string {
		if found == "$" {
			return "$$"
		}
		if !slices.Contains(groups, found[2:len(found)-1]) {
			err = f.Errorf("a ${...} names no group of this step's expect; to send it as it is, begin a new step")
		}
		return found
	})
	return text, err
}

// addSteps gives the spec its steps, and TLS if one of them starts it.
func (e *entry) addSteps(spec *probe.Spec, n *document.Node) error {
	startsTLS := slices.ContainsFunc(e.steps, func(step probe.Step) bool { return step.StartTLS })
	switch {
	case len(e.steps) > 0 && spec.Protocol != probe.TCP:
		return misplaced(n, "steps", "only a TCP probe has them; use tcp:// or tls://")
	case startsTLS && spec.TLS != nil:
		return misplaced(n, "steps", "starttls needs a connection that begins in plaintext; use tcp://")
	case startsTLS:
		spec.TLS = &probe.TLS{}
	}
	spec.Steps = e.steps
	return nil
}
