package program

import (
	"errors"
	"fmt"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/natives"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
)

// callOnLostDevice returns a call whose instance uses a session that has ended, and the crash that ended it.
func callOnLostDevice(t *testing.T) (*Invocation, *fault.Crash) {
	t.Helper()
	discovery.Embed(plugintest.Driver{})
	set, err := device.NewSet([]device.Config{{Driver: plugintest.Name, InProcess: true}}, discovery.Search{}, supervisor.Output{Logger: hclog.NewNullLogger()})
	plugintest.Check(t, err)
	t.Cleanup(set.Close)
	call := &Invocation{host: new(natives.Host)}
	call.inst = &instance{env: natives.NewEnv(&natives.Assets{Set: set})}
	session, err := call.inst.env.Session(t.Context(), set.Devices[0])
	plugintest.Check(t, err)
	plugintest.Check(t, set.Devices[0].Reset(t.Context()))
	loss, ok := errors.AsType[*fault.Loss](session.Err())
	if !ok {
		t.Fatalf("the session ended with %v", session.Err())
	}
	return call, loss.Crash
}

func TestAssignRole(t *testing.T) {
	call, during := callOnLostDevice(t)
	self := &call.host.Call
	other := new(sched.Call)
	bySelf := &fault.Crash{Culprit: self}
	byOther := &fault.Crash{Culprit: other}
	for name, test := range map[string]struct {
		err  error
		want fault.Role
	}{
		"its own crash":                          {&fault.Loss{Crash: bySelf, Role: fault.Culprit}, fault.Culprit},
		"its own crash, seen in lost memory":     {fmt.Errorf("lost: %w", &fault.Loss{Crash: bySelf}), fault.Culprit},
		"its own crash, seen as a bystander":     {&fault.Loss{Crash: bySelf, Role: fault.Bystander}, fault.Culprit},
		"another's crash, seen through a fence":  {&fault.Loss{Crash: byOther, Role: fault.Culprit}, fault.Dependent},
		"a crash of its session, in lost memory": {&fault.Loss{Crash: during}, fault.Bystander},
		"an earlier crash, in lost memory":       {&fault.Loss{Crash: byOther}, fault.Unrelated},
		"a crash that lost the module's state":   {fmt.Errorf("%w: %w", fault.ErrStateLost, &fault.Loss{Crash: bySelf}), fault.Unrelated},
	} {
		given, _ := errors.AsType[*fault.Loss](test.err)
		got, ok := errors.AsType[*fault.Loss](call.assignRole(test.err))
		if !ok || got.Role != test.want || got.Crash != given.Crash {
			t.Errorf("%s: got %#v, want role %d", name, got, test.want)
		}
	}
}

func TestAssignRoleLeavesAloneWhatItCannotPlace(t *testing.T) {
	withoutInstance := &Invocation{host: new(natives.Host)}
	for _, err := range []error{nil, errors.New("no crash"), &fault.Loss{Crash: new(fault.Crash)}} {
		if got := withoutInstance.assignRole(err); !errors.Is(got, err) {
			t.Errorf("%v became %v", err, got)
		}
	}
}
