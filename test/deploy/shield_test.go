package deploy

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

func (c cluster) testShieldValues(t *testing.T) {
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "values.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return "--values=" + path
	}
	const inKubelets = "--shield=auto --shield-cgroup=/host/cgroup/system.slice/kubelet.service"
	for _, test := range []struct{ option, want string }{
		{file("{}"), "--shield=auto"},
		{"--set=shield.mode=off", "--shield=off"},
		{"--set=shield.mode=on", "--shield=on"},
		{"--set=shield.mode=observe", "--shield=observe"},
		{file("shield: {mode: off}"), "--shield=off"},
		{file("shield: {mode: on}"), "--shield=on"},
		{file(`shield: {mode: "off"}`), "--shield=off"},
		{"--set=shield.cgroup=/system.slice/kubelet.service", inKubelets},
		{"--set=shield.cgroup=/sys/fs/cgroup/system.slice/kubelet.service", inKubelets},
		{"--set=shield.ports=64000-64099", "--shield=auto --shield-ports=64000-64099"},
		{"--set=shield.mode=off,shield.cgroup=/kubelet,shield.ports=64000-64099", "--shield=off"},
	} {
		text := c.mustHelm(t, "template", chart, "--show-only=templates/daemonset.yaml", test.option)
		if got := strings.Join(regexp.MustCompile(`--shield[^"\s]*`).FindAllString(text, -1), " "); got != test.want {
			t.Errorf("%s gives %q, want %q", test.option, got, test.want)
		}
	}
}

// --reuse-values takes the old chart's defaults, and none of the new one's.
func (c cluster) testUpgradeFromBeforeTheShield(t *testing.T) {
	old := t.TempDir()
	if err := os.CopyFS(old, os.DirFS(chart)); err != nil {
		t.Fatal(err)
	}
	values := regexp.MustCompile(`(?m)^shield:\n(  .*\n)+`).ReplaceAllString(readFile(t, chart+"/values.yaml"), "")
	if _, kept := parseYAML[map[string]yaml.Node](t, values)["shield"]; kept {
		t.Fatal("the old chart still has the shield's values")
	}
	if err := os.WriteFile(filepath.Join(old, "values.yaml"), []byte(values), 0o600); err != nil {
		t.Fatal(err)
	}
	common := []string{"--namespace=default", "--disable-openapi-validation"}
	c.mustHelm(t, append([]string{"install", "earlier", old}, common...)...)
	for _, step := range [][2]string{{"image.tag=v2", "--shield=auto"}, {"shield.mode=off", "--shield=off"}} {
		c.mustHelm(t, append([]string{"upgrade", "earlier", chart, "--reuse-values", "--set=" + step[0]}, common...)...)
		if args := c.podSpec(t, "default", "earlier").Containers[0].Args; !slices.Contains(args, step[1]) {
			t.Errorf("after --set %s: %q", step[0], args)
		}
	}
}
