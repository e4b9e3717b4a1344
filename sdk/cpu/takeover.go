package cpu

import (
	"runtime/debug"
	"slices"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/offer"
	"github.com/ireerun/ireerun/sdk/internal/native"
)

// These bound a [Plan].
const maxParts, maxScratch = 1 << 30, 1 << 30

// kernelSet is a device's kernels, by name.
type kernelSet map[string]*Kernel

// newKernelSet lets a kernel replace an earlier one of the same name.
func newKernelSet(kernels []Kernel) (kernelSet, error) {
	set := kernelSet{}
	for _, kernel := range kernels {
		if !offer.ValidName(kernel.Name) {
			return nil, hal.Errorf(hal.InvalidArgument,
				"a kernel is named %q; use lower-case letters and digits, with single underscores between them", kernel.Name)
		}
		if kernel.Plan == nil {
			return nil, hal.Errorf(hal.InvalidArgument, "the kernel %s has no Plan", kernel.Name)
		}
		set[kernel.Name] = &kernel
	}
	return set, nil
}

// takers returns the kernel of each export, which is nil for one that keeps its own code. It returns nil if all do.
func (s kernelSet) takers(exports []hal.Export) []*Kernel {
	var takers []*Kernel
	for i, export := range exports {
		name, _ := offer.Parse(export.Name)
		if s[name] == nil {
			continue
		}
		if takers == nil {
			takers = make([]*Kernel, len(exports))
		}
		takers[i] = s[name]
	}
	return takers
}

// takerOf returns the kernel that takes a command over, or nil.
func takerOf(command hal.Command) *Kernel {
	dispatch, ok := command.(*hal.Dispatch)
	if !ok {
		return nil
	}
	takers := dispatch.Executable.(*executable).takers
	if takers == nil {
		return nil
	}
	return takers[dispatch.Export]
}

func isTaken(command hal.Command) bool { return takerOf(command) != nil }

// takeover is one slot's copy of a submission, in which plans stand in for the dispatches that kernels take over.
// Commands keep their indexes. Its storage is reused.
type takeover struct {
	work     hal.Submission
	commands []hal.Command
	// The first used of standIns belong to the current submission.
	standIns []*standIn
	used     int
}

// execute runs a submission on s. If a plan fails, the commands before it still run.
func (t *takeover) execute(s *scheduler, work *hal.Submission) error {
	if !slices.ContainsFunc(work.Commands, isTaken) {
		return s.execute(work)
	}
	defer t.reset()
	refusal := t.plan(s, work)
	if isFault(refusal) {
		return refusal
	}
	t.work = *work
	t.work.Commands = t.commands
	if err := s.execute(&t.work); err != nil {
		return err
	}
	return refusal
}

// plan copies the commands, up to the first whose plan fails.
func (t *takeover) plan(s *scheduler, work *hal.Submission) error {
	s.thread.begin(work)
	lane := s.thread.lane
	lane.HasWorkgroup = 0
	defer func() { lane.Command = 0 }()
	for i, command := range work.Commands {
		kernel := takerOf(command)
		if kernel == nil {
			t.commands = append(t.commands, command)
			continue
		}
		if work.Cancel.Load() != 0 {
			return nil
		}
		lane.Command = uint32(i + 1)
		planned, err := t.nextStandIn().prepare(kernel, command.(*hal.Dispatch), s.workers.count)
		if err != nil {
			return &hal.CommandError{Command: i, Err: err}
		}
		t.commands = append(t.commands, planned)
	}
	return nil
}

func (t *takeover) nextStandIn() *standIn {
	if t.used == len(t.standIns) {
		t.standIns = append(t.standIns, new(standIn))
	}
	t.used++
	return t.standIns[t.used-1]
}

// reset keeps only the plans, since the next submission is mostly the same.
func (t *takeover) reset() {
	for _, s := range t.standIns[:t.used] {
		s.code = executable{}
		s.dispatch = hal.Dispatch{}
	}
	clear(t.commands)
	*t = takeover{commands: t.commands[:0], standIns: t.standIns}
}

// standIn runs a plan as a dispatch of an added format, with a workgroup for each part. It is that format's [Executable].
type standIn struct {
	// The kernel made the plan for the offer. It is nil if there is no sound plan.
	kernel   *Kernel
	offer    Offer
	plan     Plan
	code     executable
	dispatch hal.Dispatch
}

// prepare plans a dispatch, and returns the command that replaces it.
func (s *standIn) prepare(kernel *Kernel, original *hal.Dispatch, workers int) (hal.Command, error) {
	if s.kernel != kernel || !s.offer.matches(original) {
		if err := s.replan(kernel, original, workers); err != nil {
			return nil, err
		}
	}
	if s.plan.Parts == 0 {
		return &hal.Barrier{}, nil // A grid cannot be empty.
	}
	s.code = executable{added: s, costs: original.Executable.(*executable).costs}
	s.dispatch = *original
	s.dispatch.Executable = &s.code
	s.dispatch.Grid = [3]uint32{uint32(s.plan.Parts), 1, 1}
	return &s.dispatch, nil
}

func (o *Offer) matches(dispatch *hal.Dispatch) bool {
	isSame := func(binding []byte, r hal.Range) bool {
		return len(binding) == len(r.Host) && native.Address(binding) == native.Address(r.Host)
	}
	return slices.Equal(o.Constants, dispatch.Constants) && slices.EqualFunc(o.Bindings, dispatch.Bindings, isSame)
}

func (s *standIn) replan(kernel *Kernel, original *hal.Dispatch, workers int) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer catchPanic(kernel, &err)
	s.kernel = nil
	s.offer = Offer{Constants: append(s.offer.Constants[:0], original.Constants...), Bindings: s.offer.Bindings[:0], Workers: workers}
	for i := range original.Bindings {
		s.offer.Bindings = append(s.offer.Bindings, original.Bindings[i].Host)
	}
	s.plan, err = kernel.Plan(s.offer)
	if err != nil {
		return err
	}
	if err := checkPlan(kernel.Name, &s.plan); err != nil {
		return err
	}
	s.kernel = kernel
	return nil
}

func checkPlan(name string, plan *Plan) error {
	switch {
	case plan.Parts < 0 || plan.Parts > maxParts:
		return hal.Errorf(hal.Internal, "the kernel %s planned %d parts; there must be from 0 to %d", name, plan.Parts, maxParts)
	case plan.Scratch < 0 || plan.Scratch > maxScratch:
		return hal.Errorf(hal.Internal, "the kernel %s planned %d bytes of scratch; there must be from 0 to %d", name, plan.Scratch, maxScratch)
	case plan.Run == nil && plan.Parts > 0:
		return hal.Errorf(hal.Internal, "the kernel %s planned %d parts and no Run", name, plan.Parts)
	}
	return nil
}

func (s *standIn) Run(thread *Thread, _ *hal.Dispatch) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer catchPanic(s.kernel, &err)
	scratch, err := thread.Scratch(s.plan.Scratch)
	if err != nil {
		return err
	}
	scratch = slices.Clip(scratch)
	for thread.Next() {
		if err := s.plan.Run(int(thread.lane.Workgroup[0]), scratch); err != nil {
			return err
		}
	}
	return nil
}

func (*standIn) Info() hal.ExecutableInfo { return hal.ExecutableInfo{} }

func (*standIn) Close() error { return nil }
