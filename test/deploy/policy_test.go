package deploy

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nolinger/nolinger/internal/testlab"
)

const policyObjects = `
{apiVersion: v1, kind: Node, metadata: {name: here, labels: {zone: a}}, status: {conditions: [{type: Ready, status: "True"}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: there}}
---
{apiVersion: v1, kind: Pod, metadata: {name: daemon, namespace: nolinger},
 spec: {nodeName: here, serviceAccountName: nolinger, containers: [{name: app, image: app}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: near, labels: {app: web}}, spec: {nodeName: here, containers: [{name: app, image: app}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: far}, spec: {nodeName: there, containers: [{name: app, image: app}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: pending}, spec: {containers: [{name: app, image: app}]}}
---
{apiVersion: v1, kind: Event, metadata: {name: kubelets}, involvedObject: {namespace: default}, source: {component: kubelet, host: here}}
`

const (
	podPath      = "namespaces/default/pods/near/status"
	nodePath     = "nodes/here/status"
	eventsPath   = "namespaces/default/events"
	gate         = "nolinger.io/ready"
	pressure     = "nolinger.io/ConnectionPressure"
	ownCondition = "only its own condition"
	ownEvents    = "only its own events"
	noMetadata   = "no metadata"
	noStatus     = "no status field"
)

func condition(kind, status string) string {
	return fmt.Sprintf(`{"status": {"conditions": [{"type": %q, "status": %q}]}}`, kind, status)
}

func removal(kind string) string {
	return fmt.Sprintf(`{"status": {"conditions": [{"type": %q, "$patch": "delete"}]}}`, kind)
}

func event(name, component, host string) string {
	return fmt.Sprintf(`{"metadata": {"name": %q}, "involvedObject": {"namespace": "default"}, "source": {"component": %q, "host": %q}}`,
		name, component, host)
}

// write creates an event, or patches anything else.
func write(t *testing.T, client *rest.RESTClient, path, body string) error {
	request := client.Patch(types.StrategicMergePatchType)
	if path == eventsPath {
		request = client.Post().SetHeader("Content-Type", "application/json")
	}
	return request.AbsPath("/api/v1", path).Body([]byte(body)).Do(t.Context()).Error()
}

// The cases run in order. One with no refusal must be allowed.
var policyCases = []struct{ name, path, body, refusal string }{
	{"add the gate", podPath, condition(gate, "True"), ""},
	{"change the gate", podPath, condition(gate, "False"), ""},
	{"remove the gate", podPath, removal(gate), ""},
	{"gate of a pod with no conditions", "namespaces/nolinger/pods/daemon/status", condition(gate, "True"), ""},
	{"add pressure", nodePath, condition(pressure, "True"), ""},
	{"change pressure", nodePath, condition(pressure, "False"), ""},
	{"own event", eventsPath, event("own", "nolinger", "here"), ""},

	{"another node", "nodes/there/status", condition(pressure, "True"), "only its own node"},
	{"another node's pod", "namespaces/default/pods/far/status", condition(gate, "True"), "pods of its own node"},
	{"unscheduled pod", "namespaces/default/pods/pending/status", condition(gate, "True"), "pods of its own node"},
	{"change the pod's Ready", podPath, condition("Ready", "False"), ownCondition},
	{"remove the pod's Ready", podPath, removal("Ready"), ownCondition},
	{"a list of gated pods on another pod", podPath, condition("nolinger.io/GatedPods", "True"), ownCondition},
	{"another gate", podPath, condition("example.com/ready", "True"), ownCondition},
	{"the node's condition on a pod", podPath, condition(pressure, "True"), ownCondition},
	{"change the node's Ready", nodePath, condition("Ready", "False"), ownCondition},
	{"change a pod label", podPath, `{"metadata": {"labels": {"app": "db"}}}`, noMetadata},
	{"remove pod labels", podPath, `{"metadata": {"labels": null}}`, noMetadata},
	{"add an annotation", podPath, `{"metadata": {"annotations": {"a": "b"}}}`, noMetadata},
	{"add a finalizer", podPath, `{"metadata": {"finalizers": ["example.com/hold"]}}`, noMetadata},
	{"change a node label", nodePath, `{"metadata": {"labels": {"zone": "b"}}}`, noMetadata},
	{"change the pod's address", podPath, `{"status": {"podIP": "192.0.2.2", "podIPs": null}}`, noStatus},
	{"remove the pod's address", podPath, `{"status": {"podIP": null, "podIPs": null}}`, noStatus},
	{"change the phase", podPath, `{"status": {"phase": "Failed"}}`, noStatus},
	{"add a node address", nodePath, `{"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.3"}]}}`, noStatus},
	{"event as the kubelet", eventsPath, event("a", "kubelet", "here"), ownEvents},
	{"event as another node", eventsPath, event("b", "nolinger", "there"), ownEvents},
	{"take over an event", eventsPath + "/kubelets", `{"source": {"component": "nolinger"}}`, "cannot patch"},
	{"the pod itself", "namespaces/default/pods/near", `{"metadata": {"labels": {"app": "db"}}}`, "cannot patch"},
}

func (c cluster) testPolicy(t *testing.T) {
	c.Kubectl(t, "", "apply", "--filename", manifests)
	c.Kubectl(t, policyObjects, "create", "--filename=-")
	unbound := newClient(t, c.ServiceAccountKubeconfig(t, "nolinger", "nolinger"))
	testlab.Eventually(t, "a token that is bound to no pod is refused", func() bool {
		err := write(t, unbound, podPath, `{}`)
		return err != nil && strings.Contains(err.Error(), "needs the token of a pod")
	})
	running := `{"status": {"phase": "Running", "podIP": "192.0.2.1",
		"conditions": [{"type": "Ready", "status": "True"}, {"type": "ContainersReady", "status": "True"}]}}`
	if err := write(t, newClient(t, c.UserKubeconfig(t, "system:node:here", "system:nodes")), podPath, running); err != nil {
		t.Fatalf("the policy must leave the kubelet alone: %v", err)
	}

	daemon := newClient(t, c.ServiceAccountKubeconfig(t, "nolinger", "nolinger", "--bound-object-kind=Pod", "--bound-object-name=daemon"))
	for _, test := range policyCases {
		switch err := write(t, daemon, test.path, test.body); {
		case test.refusal == "" && err != nil:
			t.Errorf("%s: %v", test.name, err)
		case test.refusal != "" && (!errors.IsForbidden(err) || !strings.Contains(err.Error(), test.refusal)):
			t.Errorf("%s: got %v, want a refusal that says %q", test.name, err, test.refusal)
		}
	}
}
