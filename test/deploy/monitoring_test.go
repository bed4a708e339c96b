package deploy

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"

	"github.com/nolinger/nolinger/internal/testlab"
)

const (
	rulesFile = chart + "/rules/nolinger.yaml"
	ruleCases = "testdata/alerts.yaml"
	moreCases = "testdata/on_call.yaml"
	runbooks  = "https://github.com/nolinger/nolinger/blob/main/docs/runbooks.md"
)

var boards = []string{"fleet", "node", "probes"}

func boardFile(name string) string {
	return filepath.Join(chart, "dashboards", "nolinger-"+name+".json")
}

type ruleGroups struct {
	Groups []struct {
		Interval string
		Rules    []struct {
			Alert, Record, Expr, For string
			Labels, Annotations      map[string]string
		}
	}
}

func parseYAML[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestAlertsFireWhenTheyShouldAndOnlyThen(t *testing.T) {
	promtool := testlab.NeedProgram(t, "promtool")
	for _, args := range [][]string{{"check", "rules", rulesFile}, {"test", "rules", ruleCases, moreCases}} {
		if output, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %q: %v\n%s", args, err, output)
		}
	}
}

func TestEachAlertHasACaseAndARunbook(t *testing.T) {
	cases, sections := readFile(t, ruleCases)+readFile(t, moreCases), readFile(t, root+"/docs/runbooks.md")
	alerts := 0
	for _, group := range parseYAML[ruleGroups](t, readFile(t, rulesFile)).Groups {
		for _, rule := range group.Rules {
			if rule.Alert == "" {
				continue
			}
			alerts++
			if !strings.Contains(cases, `alertname="`+rule.Alert+`"`) {
				t.Errorf("no case makes %s fire", rule.Alert)
			}
			if url := rule.Annotations["runbook_url"]; url != runbooks+"#"+strings.ToLower(rule.Alert) || !strings.Contains(sections, "\n## "+rule.Alert+"\n") {
				t.Errorf("%s links to %q, which is not its section", rule.Alert, url)
			}
		}
	}
	if n := strings.Count(sections, "\n## "); n != alerts {
		t.Errorf("%d runbook sections for %d alerts", n, alerts)
	}
}

// A wrong name behind an `or` would go unseen by the tests that run the queries.
func TestRulesAndDashboardsNameRealMetrics(t *testing.T) {
	reference, text := readFile(t, root+"/docs/metrics.md"), readFile(t, rulesFile)
	for _, name := range boards {
		text += readFile(t, boardFile(name))
	}
	for _, name := range regexp.MustCompile(`nolinger_\w+`).FindAllString(text, -1) {
		if !strings.Contains(reference, "`"+strings.TrimSuffix(name, "_bucket")+"`") {
			t.Errorf("%s is not in docs/metrics.md", name)
		}
	}
}

func (c cluster) testDashboards(t *testing.T) {
	c.Kubectl(t, c.mustHelm(t, "template", "boards", chart, "--show-only=templates/dashboards.yaml",
		"--set=dashboards.enabled=true,dashboards.namespace=kube-public,dashboards.annotations.grafana_folder=Nodes"), "apply", "--filename=-")
	for _, name := range boards {
		got := c.Kubectl(t, "", "get", "configmaps", "--namespace=kube-public", "--selector=grafana_dashboard=1",
			`--output=jsonpath={.items[*].data.nolinger-`+name+`\.json}`)
		if diff := cmp.Diff(strings.TrimSpace(readFile(t, boardFile(name))), strings.TrimSpace(got)); diff != "" {
			t.Errorf("the ConfigMap of %s (-file +cluster):\n%s", name, diff)
		}
	}
}

func (c cluster) testPrometheusRule(t *testing.T) {
	const wiki = "https://wiki.example/nolinger"
	got := parseYAML[struct{ Spec ruleGroups }](t, c.mustHelm(t, "template", chart, "--show-only=templates/prometheusrule.yaml",
		"--set=prometheusRule.enabled=true,prometheusRule.runbookURL="+wiki)).Spec
	want := parseYAML[ruleGroups](t, strings.ReplaceAll(readFile(t, rulesFile), runbooks, wiki))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("rules (-file +chart):\n%s", diff)
	}
}

func (c cluster) testMetricValues(t *testing.T) {
	for value, want := range map[string]string{
		"metrics.labels={team,app=app.kubernetes.io/name}": "--metric-labels=team,app=app.kubernetes.io/name",
		"metrics.maxProbeSeries=2000000":                   "--max-probe-series=2000000",
		"metrics=null":                                     "",
	} {
		text := c.mustHelm(t, "template", chart, "--show-only=templates/daemonset.yaml", "--set="+value)
		if got := strings.Join(regexp.MustCompile(`--(metric-labels|max-probe-series)[^"\n]*`).FindAllString(text, -1), " "); got != want {
			t.Errorf("%s gives %q, want %q", value, got, want)
		}
	}
}
