package events

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestAnEventThatHasExpiredIsWrittenAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewRecorder(nil, "a", slog.New(slog.DiscardHandler))
		for _, want := range []int{1, 1, 2} {
			if r.Pod(&corev1.Pod{}, "Warning", "Test", "text"); len(r.aboutPods) != want {
				t.Errorf("%d Events, want %d", len(r.aboutPods), want)
			}
			time.Sleep(31 * time.Minute)
		}
	})
}

func TestWritesAreFew(t *testing.T) {
	warn := func(r *Recorder, pod, message int) {
		r.Pod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: types.UID(strconv.Itoa(pod))}}, "Warning", "Test", strconv.Itoa(message))
	}
	for name, c := range map[string]struct {
		record         func(r *Recorder, i int)
		failures, want int64
	}{
		"a repeat":              {func(r *Recorder, _ int) { warn(r, 0, 0) }, 0, 1},
		"through an outage":     {func(r *Recorder, _ int) { warn(r, 0, 0) }, 4, 1},
		"a noisy pod":           {func(r *Recorder, i int) { warn(r, 0, i) }, 0, 10},
		"many pods":             {func(r *Recorder, i int) { warn(r, i, 0) }, 0, 25 + 12},
		"the node, and back to": {func(r *Recorder, i int) { r.Node("Warning", "Test", strconv.Itoa(i/2000%2)) }, 0, 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var calls atomic.Int64
				r := NewRecorder(nil, "a", slog.New(slog.DiscardHandler))
				r.create = func(context.Context, *corev1.Event) error {
					if calls.Add(1) <= c.failures {
						return errors.New("refused")
					}
					return nil
				}
				for i := range 5000 {
					c.record(r, i)
				}
				go r.Run(t.Context())
				time.Sleep(62 * time.Second)
				if got := calls.Load() - c.failures; got != c.want {
					t.Errorf("%d writes in a minute, want %d", got, c.want)
				}
			})
		})
	}
}
