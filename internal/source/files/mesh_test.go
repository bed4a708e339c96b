package files

import (
	"slices"
	"strings"
	"testing"
)

func TestDeclaredProbesOfAMeshedPod(t *testing.T) {
	for _, containers := range []string{"containers: [{name: istio-proxy}, {name: app}]", "initContainers: [{name: istio-proxy, restartPolicy: Always}], containers: [{name: app}]"} {
		for action, want := range map[string]bool{"httpGet": false, "tcpSocket": true} {
			set := loadText("kind: Pod\nmetadata: {annotations: {nolinger.io/probes: '[{"+action+": {port: 80}}]'}}\nspec: {"+containers+"}", "")
			about := slices.DeleteFunc(set.Problems, func(p Problem) bool { return !strings.Contains(p.Message, "nolinger.io/probes") })
			if (len(about) > 0) != want || want && !strings.Contains(about[0].Message, "only proves that istio-proxy accepts") {
				t.Errorf("%s, %s: %v", containers, action, about)
			}
		}
	}
}

func TestValuesKeepTheirSpaces(t *testing.T) {
	set := loadText(strings.ReplaceAll(`probes:
- url: http://a/
  headers:
  - "A:~b~"
  expect: {body: ' up~'}
- exec:
    command:
    - a:~b
    - |
      ~c
`, "~", "\u00a0"), "")
	if len(set.Probes) != 2 {
		t.Fatal(set.Problems)
	}
	got := append([]string{set.Probes[0].Headers[0].Value, set.Probes[0].Expect.Body}, set.Probes[1].Command...)
	if want := []string{"\u00a0b\u00a0", " up\u00a0", "a:\u00a0b", "\u00a0c\n"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
