package manifest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/nolinger/nolinger/internal/document"
	"github.com/nolinger/nolinger/internal/source"
	"github.com/nolinger/nolinger/probe"
)

const (
	readiness = `"readinessProbe": {"grpc": {"port": 1}}`
	startup   = `"startupProbe": {"tcpSocket": {"port": 1}}, `
)

// bothWays reads a pod as a file and as a watcher would get it, which must agree.
func bothWays(t *testing.T, o Options, meta, container, status string) []probe.Spec {
	t.Helper()
	text := fmt.Appendf(nil, `{"kind": "Pod", "metadata": {"namespace": "n", "name": "p", "uid": "u"%s},
		"spec": {"initContainers": [{"name": "c", "restartPolicy": "Always", %s}], "containers": [{"name": "d"}]},
		"status": {"podIP": "192.0.2.1", %s}}`, meta, container, status)
	var object corev1.Pod
	if err := json.Unmarshal(text, &object); err != nil {
		t.Fatal(err)
	}
	specs, faults := PodSpecs(&object, o)
	var found source.Findings
	err := document.Read(text, func(doc *document.Node) error { return Read(doc, o, &found) })
	if diff := cmp.Diff(specs, found.Probes); diff != "" || err != nil || len(faults)+len(found.Errors) > 0 {
		t.Fatal(diff, err, faults, found.Errors)
	}
	return specs
}

func TestContainerStatus(t *testing.T) {
	const running = `"initContainerStatuses": [{"name": "c", "containerID": "x", "state": {"running": {"startedAt": "2026-01-02T03:04:05Z"}}`
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for name, c := range map[string]struct {
		meta, startup, status string
		want                  *probe.ContainerStatus
	}{
		"no statuses":  {status: `"phase": "Running"`},
		"pending":      {status: `"phase": "Pending"`, want: &probe.ContainerStatus{}},
		"not reported": {status: `"containerStatuses": [{"name": "d", "containerID": "y"}]`, want: &probe.ContainerStatus{}},
		"ended": {
			status: `"initContainerStatuses": [{"name": "c", "containerID": "x", "started": true, "state": {"terminated": {}}}]`,
			want:   &probe.ContainerStatus{ID: "x"},
		},
		"no startup probe": {status: running + `}]`, want: &probe.ContainerStatus{ID: "x", Running: true, StartedAt: at, Started: true}},
		"starting":         {startup: startup, status: running + `}]`, want: &probe.ContainerStatus{ID: "x", Running: true, StartedAt: at}},
		"deleted": {
			meta: `, "deletionTimestamp": "2026-01-03T00:00:00Z"`, startup: startup, status: running + `, "started": true, "ready": true}]`,
			want: &probe.ContainerStatus{ID: "x", Running: true, StartedAt: at, Started: true, Ready: true, Terminating: true},
		},
	} {
		if diff := cmp.Diff(c.want, bothWays(t, Options{}, c.meta, c.startup+readiness, c.status)[0].Status); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	if got := bothWays(t, Options{}, "", readiness, `"phase": "Succeeded"`)[0].Inactive; !strings.Contains(got, "finished") {
		t.Errorf("a finished pod's probe is inactive for %q", got)
	}
}

func TestAllAddresses(t *testing.T) {
	const status = `"podIPs": [{"ip": "192.0.2.1"}, {"ip": "2001:db8::1"}]`
	const first, second = "n/p/c/readiness n/p/c 192.0.2.1 false", "n/p/c/readiness/ipv6 n/p/c/ipv6 2001:db8::1 true"
	for _, c := range []struct {
		all       bool
		container string
		want      []string
	}{
		{false, readiness, []string{first}},
		{true, startup + readiness, []string{"n/p/c/startup n/p/c 192.0.2.1 false", "n/p/c/startup/ipv6 n/p/c/ipv6 2001:db8::1 true", first, second}},
		{true, `"startupProbe": {"httpGet": {"port": 1, "host": "a"}}, ` + readiness,
			[]string{"n/p/c/startup n/p/c a false", first, "n/p/c/readiness/ipv6 n/p/c 2001:db8::1 true"}},
	} {
		var got []string
		for _, s := range bothWays(t, Options{AllAddresses: c.all}, "", c.container, status) {
			got = append(got, fmt.Sprint(s.Name, " ", s.Group, " ", s.Host, " ", s.Container.Secondary))
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestOneBadProbeSparesTheRest(t *testing.T) {
	var object corev1.Pod
	text := `{"metadata": {"namespace": "n", "name": "p"}, "spec": {"containers": [{"name": "c", "livenessProbe": {"tcpSocket": {"port": "web"}}, ` + readiness + `}]}}`
	if err := json.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	specs, faults := PodSpecs(&object, Options{})
	if len(specs) != 1 || len(faults) != 1 || !strings.HasPrefix(faults[0].Error(), `n/p/c/liveness: tcpSocket.port: port "web" not found`) {
		t.Errorf("got %+v, %v", specs, faults)
	}
}

func TestContainerCommandIsExpanded(t *testing.T) {
	spec := bothWays(t, Options{}, "", `"env": [{"name": "A", "value": "1"}, {"name": "A", "value": "$(B)"}, {"name": "B", "valueFrom": {}}],
		"livenessProbe": {"exec": {"command": ["$(A)", "<$(B)>", "$(C)", "$A", "$$(A)", "$$$(A)", "$(A$$", "a$", "$()", "$($(A))", ")$(A"]}}`, `"phase": ""`)[0]
	want := []string{"$(B)", "<>", "$(C)", "$A", "$(A)", "$$(B)", "$(A$", "a$", "$()", "$($(A))", ")$(A"}
	if !slices.Equal(spec.Command, want) || spec.Inactive == "" {
		t.Errorf("got %q, inactive for %q; want %q", spec.Command, spec.Inactive, want)
	}
}

func FuzzExpandUndoesEscaping(f *testing.F) {
	f.Add("$(A)$$($(")
	f.Fuzz(func(t *testing.T, text string) {
		env := []corev1.EnvVar{{Name: "A", Value: "b"}}
		_, _ = Expand([]string{text}, env) // must not panic
		got, err := Expand([]string{strings.ReplaceAll(text, "$", "$$") + "$(A)"}, env)
		if err != nil || got[0] != text+"b" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
