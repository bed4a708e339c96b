package names

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestAPodIsNotNamedForTheEntriesOfTheOneBefore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, old := New(nil), &corev1.Pod{Status: corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: "192.0.2.7"}}}}
		old.Namespace, old.Name = "batch", "resolver"
		n.PodChanged(old, nil)
		for _, step := range []struct {
			after                 time.Duration
			source, present, want string
		}{
			{0, "192.0.2.7", "", "batch/resolver"}, {0, "192.0.2.7", "shop/web", ""}, {0, "192.0.2.8", "shop/db", "shop/db"},
			{entriesLast, "192.0.2.7", "shop/web", "shop/web"}, {0, "192.0.2.7", "", ""},
		} {
			time.Sleep(step.after)
			if got := n.sender(netip.MustParseAddr(step.source), step.present); got != step.want {
				t.Errorf("%+v: got %q", step, got)
			}
		}
	})
}
