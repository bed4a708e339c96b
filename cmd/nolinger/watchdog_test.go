package main

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAMinuteOfMissesEndsTheProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, pings := time.Now(), 0
		var exitedAfter time.Duration
		exitIfStuck(t.Context(), func(context.Context) error {
			if pings++; pings == 6 {
				return nil
			}
			return errors.New("stuck")
		}, func() { exitedAfter = time.Since(began) })
		if exitedAfter != 2*time.Minute {
			t.Errorf("exited after %v", exitedAfter)
		}
	})
}
