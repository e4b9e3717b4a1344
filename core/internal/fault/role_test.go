package fault

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/internal/status"
)

func roleOf(t *testing.T, err error) Role {
	t.Helper()
	loss, ok := errors.AsType[*Loss](err)
	if !ok {
		t.Fatalf("%v is no loss", err)
	}
	return loss.Role
}

func TestInterrupted(t *testing.T) {
	loss := &Loss{Crash: &Crash{Culprit: "first"}}
	if roleOf(t, Interrupted(loss, "first")) != Culprit || roleOf(t, Interrupted(loss, "second")) != Bystander {
		t.Error("the roles are wrong")
	}
	if roleOf(t, Interrupted(&Loss{Crash: new(Crash)}, nil)) != Bystander {
		t.Error("an unknown call is blamed for a crash that has no culprit")
	}
	if got := Interrupted(status.Cancelled, "first"); !errors.Is(got, status.Cancelled) {
		t.Errorf("the close of the runtime became %v", got)
	}
}

func TestAssignKeepsWhatWasWrappedAroundTheLoss(t *testing.T) {
	own := errors.New("the application's error")
	blamed := &Loss{Crash: &Crash{Device: "cpu", Cause: "it died", Culprit: "other"}, Role: Culprit}
	got := Assign(fmt.Errorf("%w: %w\n  in main", own, blamed), "self", nil)
	want := "the application's error: device cpu: it died\n  this call waited on work that was lost in the crash\n  in main"
	if roleOf(t, got) != Dependent || !errors.Is(got, own) || got.Error() != want {
		t.Errorf("got %q", got)
	}
	if blamed.Role != Culprit {
		t.Error("the culprit's own error was changed")
	}
}

func TestAssignDropsTheAdviceForATensorOfTheCallsOwn(t *testing.T) {
	lost := LostTensor(&Loss{Crash: new(Crash)})
	during := Assign(lost, "self", func(*Crash) bool { return true })
	if roleOf(t, during) != Bystander || strings.Contains(during.Error(), "make it again") {
		t.Errorf("during the call: got %q", during)
	}
	before := Assign(lost, "self", func(*Crash) bool { return false })
	if roleOf(t, before) != Unrelated || !strings.Contains(before.Error(), "make it again") {
		t.Errorf("before the call: got %q", before)
	}
}

func TestChangedWeightsAreTheCulpritsFirstCause(t *testing.T) {
	loss := &Loss{Crash: &Crash{Culprit: "self", BadWeights: status.DataLoss}}
	for _, got := range []error{Interrupted(loss, "self"), Assign(Interrupted(loss, nil), "self", nil)} {
		if status.Of(got) != status.DataLoss {
			t.Errorf("got %v", got)
		}
	}
	if roleOf(t, Interrupted(loss, "other")) != Bystander {
		t.Error("another call is no bystander")
	}
}
