package core

import (
	"context"

	"github.com/ireerun/ireerun/core/internal/natives"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/signature"
)

// This file holds arguments to the bounds and signs that a model declares for its inputs' elements.

// boundedBits is [numberBits] for an argument of p.
func boundedBits(arg any, t element.Type, p *signature.Param) (uint64, error) {
	bits, err := numberBits(arg, t)
	isDeclared := p.Sign != 0 || p.Min != nil || p.Max != nil
	if err != nil || !isDeclared || !hostvalue.IsWhole(t) {
		return bits, err
	}
	n, _ := numberOf(arg) // numberBits has accepted it.
	if n.float < 0 {
		return bits, p.CheckInteger(hostvalue.Integer{Negative: true, Magnitude: -n.whole}, t)
	}
	return bits, p.CheckInteger(hostvalue.Integer{Magnitude: n.whole}, t)
}

func (a Array) checkElements(ctx context.Context, p *signature.Param) error {
	if !p.LimitsElements(element.Type(a.Type)) {
		return nil
	}
	if _, err := a.checkedSize(); err != nil {
		return err
	}
	return p.CheckElements(ctx, element.Type(a.Type), a.Shape, a.Data)
}

// checkView checks a tensor once its content is final, or leaves that for later if the call must not block.
func (e *encoder) checkView(view *natives.View, ready sched.Points, p *signature.Param) error {
	ready = ready.Join(e.wait)
	reached, err := ready.Query()
	if err != nil {
		return err
	}
	if e.host.Detached() && (!reached || view.Buffer.Host() == nil) {
		return e.checkLater(view, ready, p)
	}
	if err := e.host.Wait(ready, sched.Forever, nil); err != nil {
		return err
	}
	return checkContent(e.host.Context, view, p)
}

// checkLater makes the call's work wait for a check that runs once ready is reached.
// The check is a call of its own, so that a deadlock which passes through it is still proved.
func (e *encoder) checkLater(view *natives.View, ready sched.Points, p *signature.Param) error {
	name := "the check of " + p.Name
	semaphore := e.runtime.set.Scheduler.NewSemaphore(name)
	defer semaphore.Abandon()
	passed := sched.Points{{Semaphore: semaphore, Value: 1}}
	check := new(sched.Call)
	if err := e.host.Env.Home().Domain.Begin(check, sched.Request{Context: e.call.Context, Name: name, Signal: passed}); err != nil {
		return err
	}
	e.ready = append(e.ready, passed...)
	view.Retain()
	go func(s *signature.Signature, position int) {
		err := check.Wait(ready, sched.Forever, nil)
		if err == nil {
			err = aboutArgument(s, position, checkContent(check.Context, view, p))
		}
		view.Release()
		_ = check.End(err) // It fails the fence with err.
	}(e.call.Signature, e.position)
	return nil
}

func checkContent(ctx context.Context, view *natives.View, p *signature.Param) error {
	if view.Packed {
		data, err := view.Download(ctx)
		if err != nil {
			return err
		}
		return p.CheckElements(ctx, view.Type, view.Shape, data)
	}
	var refusal error
	err := view.Buffer.Lend(ctx, false, func(data []byte) { refusal = p.CheckElements(ctx, view.Type, view.Shape, data) })
	if err != nil {
		return err
	}
	return refusal
}
