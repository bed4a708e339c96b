package feed

import (
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nolinger/nolinger/probe"
)

func TestRefusedProbesAreOfferedAgainWithoutGates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := []error{errors.New("no room"), nil, nil} // an offer, its withdrawal, and the next offer
		f := Feed{Logger: slog.New(slog.DiscardHandler), Record: func(*corev1.Pod, string, string, string) {}}
		f.Apply = func(string, []probe.Spec) (err error) {
			err, answers = answers[0], answers[1:]
			return err
		}
		f.PodChanged(nil, &corev1.Pod{})
		time.Sleep(3 * OfferPeriod)
		f.Lock()
		defer f.Unlock()
		if len(answers) > 0 {
			t.Error("the probes were not offered again")
		}
	})
}
