package model

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ireerun/ireerun/core"
)

func TestACrowdedCallIsRepeatedBesideAnEndlessOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := new(Model)
		inst := &instance{traffic: new(traffic)}
		endless := func() error {
			<-t.Context().Done()
			return t.Context().Err()
		}
		go func() { _ = m.withRoom(t.Context(), inst, endless) }()
		synctest.Wait()
		shortage := &core.MemoryError{Requested: 3, Limit: 4}
		for crowdedFor, want := range map[time.Duration]error{50 * time.Millisecond: nil, time.Hour: shortage} {
			started := time.Now()
			err := m.withRoom(t.Context(), inst, func() error {
				if time.Since(started) < crowdedFor {
					return shortage
				}
				return nil
			})
			if took := time.Since(started); !errors.Is(err, want) || took > min(2*crowdedFor, roomTime) {
				t.Errorf("crowded for %v: got %v after %v", crowdedFor, err, took)
			}
		}
	})
}
