package acceptance

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/nolinger/nolinger/internal/testlab"
)

func TestDemo(t *testing.T) {
	t.Run("root", func(t *testing.T) {
		testlab.NeedRoot(t)
		out := runDemo(t, false)
		targets := number(t, strings.Fields(out)[0])
		probes, _ := demoRow(t, out, "probes")
		// The kubelet's way can hit on the same port twice.
		if kubelet, ours := demoRow(t, out, "conntrack entries"); kubelet < probes*9/10 || ours < 1 || ours > 2*targets {
			t.Errorf("want entries to follow runs the kubelet's way and targets ours:\n%s", out)
		}
	})
	// Conntrack is left out: not every system lets a user have a namespace.
	t.Run("unprivileged", func(t *testing.T) { runDemo(t, true) })
}

// runDemo checks what holds for any user, and returns the output.
func runDemo(t *testing.T, unprivileged bool) string {
	t.Helper()
	// An empty PATH shows that the demo calls on no other program.
	l := launch{args: []string{"demo", "--duration", "2s"}, env: []string{"PATH="}, unprivileged: unprivileged}
	out := expectExit(t, loopback(t), exitGood, l).Stdout()
	if kubelet, ours := demoRow(t, out, "probes"); kubelet == 0 || ours == 0 {
		t.Errorf("want probes both ways:\n%s", out)
	}
	if kubelet, ours := demoRow(t, out, "TIME_WAIT, prober"); kubelet <= ours {
		t.Errorf("want more TIME_WAIT the kubelet's way:\n%s", out)
	}
	return out
}

func demoRow(t *testing.T, out, label string) (kubelet, ours int) {
	t.Helper()
	row := regexp.MustCompile(`(?m)^` + label + ` +([\d,]+) +([\d,]+)$`).FindStringSubmatch(out)
	if row == nil {
		t.Fatalf("no figures for %q in:\n%s", label, out)
	}
	return number(t, row[1]), number(t, row[2])
}

func number(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(strings.ReplaceAll(text, ",", ""))
	must(t, err)
	return n
}
