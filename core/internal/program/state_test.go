package program

import (
	"errors"
	"testing"

	"github.com/ireerun/ireerun/core/internal/fault"
)

func TestStateCheck(t *testing.T) {
	failure := errors.New("a call failed")
	lost := errors.New("the device is gone")
	for name, test := range map[string]struct {
		changed     bool
		invalidated []error
		lost        error
		cause       error
		stateLost   bool
	}{
		"fresh":                 {},
		"changed":               {changed: true},
		"fresh, and lost":       {lost: lost, cause: lost},
		"changed, and lost":     {changed: true, lost: lost, cause: lost, stateLost: true},
		"invalidated":           {invalidated: []error{failure}, cause: failure, stateLost: true},
		"invalidated twice":     {invalidated: []error{failure, lost}, cause: failure, stateLost: true},
		"invalidated, and lost": {invalidated: []error{failure}, lost: lost, cause: failure, stateLost: true},
	} {
		s := newState(nil)
		s.changed.Store(test.changed)
		for _, cause := range test.invalidated {
			s.invalidate(cause)
		}
		err := s.check(test.lost)
		if !errors.Is(err, test.cause) || errors.Is(err, fault.ErrStateLost) != test.stateLost {
			t.Errorf("%s: got %v, want the cause %v, and that the state is lost to be %v", name, err, test.cause, test.stateLost)
		}
	}
}

func TestLostStateDoesNotPassOnTheBlame(t *testing.T) {
	crash := new(fault.Crash)
	s := newState(nil)
	s.invalidate(&fault.Loss{Crash: crash, Role: fault.Culprit})
	loss, ok := errors.AsType[*fault.Loss](s.check(nil))
	if !ok || *loss != (fault.Loss{Crash: crash}) {
		t.Errorf("got %#v, want the crash with no role", loss)
	}
}
