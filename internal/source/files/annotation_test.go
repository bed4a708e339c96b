package files

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheProbesAnnotationIsChecked(t *testing.T) {
	const deployment = `kind: Deployment
metadata: {name: web, annotations: {%s}}
spec:
  template:
    metadata: {annotations: {%s}}
    spec:
      initContainers: [{name: side, restartPolicy: Always}]
      containers: [{name: app, ports: [{name: http, containerPort: 80}], livenessProbe: {tcpSocket: {port: 80}}}]
`
	declare := func(item string) string { return "nolinger.io/probes: '[{" + item + "}]'" }
	for _, c := range []struct {
		outer, inner string
		line         int
		want         string
	}{
		{"", declare("httpGet: {port: http}, period: 100ms"), 0, ""},
		{"", declare("container: side, tcpSocket: {port: 9}"), 0, ""},
		{"", declare("httpGet: {port: http, pth: /}"), 5, `did you mean "path"`},
		{"", declare("httpGet: {port: web}"), 5, `"web"`},
		{declare("tcpSocket: {port: 9}"), "", 2, "belongs in the pod template"},
	} {
		set := loadText(fmt.Sprintf(deployment, c.outer, c.inner), "")
		if len(set.Probes) != 1 || len(set.Problems) != min(c.line, 1) {
			t.Errorf("%+v: %d probes, %v", c, len(set.Probes), set.Problems)
		}
		for _, got := range set.Problems {
			if !got.Warning || got.Line != c.line || !strings.Contains(got.Message, c.want) {
				t.Errorf("%+v: %+v", c, got)
			}
		}
	}
}
