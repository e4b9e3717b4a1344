//go:build amd64 || arm64

package sandbox

import (
	"slices"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/status"
)

// The offsets in the kernel's struct seccomp_data.
const numberOffset, architectureOffset, argumentsOffset = 0, 4, 16

// test is a condition on 32 bits of a call. The kernel ignores the high half of an argument that is an int.
type test struct {
	offset uint32
	// ignored bits count as 0.
	ignored   uint32
	condition bpf.JumpTest
	value     uint32
}

func low(argument int) uint32  { return argumentsOffset + 8*uint32(argument) }
func high(argument int) uint32 { return low(argument) + 4 }

func is(argument int, value uint32) test   { return test{low(argument), 0, bpf.JumpEqual, value} }
func has(argument int, bits uint32) test   { return test{low(argument), 0, bpf.JumpBitsSet, bits} }
func lacks(argument int, bits uint32) test { return test{low(argument), 0, bpf.JumpBitsNotSet, bits} }

func isApartFrom(argument int, value, ignored uint32) test {
	return test{low(argument), ignored, bpf.JumpEqual, value}
}

func highIs(argument int, value uint32) test { return test{high(argument), 0, bpf.JumpEqual, value} }

func highBelow(argument int, value uint32) test {
	return test{high(argument), 0, bpf.JumpLessThan, value}
}

func highAtLeast(argument int, value uint32) test {
	return test{high(argument), 0, bpf.JumpGreaterOrEqual, value}
}

// rule decides a call that passes all of its tests.
type rule struct {
	call   uint32
	tests  []test
	action seccomp.Action
}

func allow(call uint32, tests ...test) rule { return rule{call, tests, seccomp.ActionAllow} }

// ask leaves the call to the host.
func ask(call uint32, tests ...test) rule { return rule{call, tests, seccomp.ActionUserNotify} }

// refuse makes the call fail, and the process go on.
func refuse(errno unix.Errno, call uint32, tests ...test) rule {
	return rule{call, tests, seccomp.ActionErrno | seccomp.Action(errno)}
}

// instructions falls through if the rule does not match. The library has conditions too, but after one that fails it
// takes the argument for the call's number.
func (r rule) instructions() []bpf.Instruction {
	program := []bpf.Instruction{bpf.RetConstant{Val: uint32(r.action)}}
	isCall := test{offset: numberOffset, condition: bpf.JumpEqual, value: r.call}
	for _, t := range slices.Backward(append([]test{isCall}, r.tests...)) {
		check := []bpf.Instruction{bpf.LoadAbsolute{Off: t.offset, Size: 4}}
		if t.ignored != 0 {
			check = append(check, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: ^t.ignored})
		}
		check = append(check, bpf.JumpIf{Cond: t.condition, Val: t.value, SkipFalse: uint8(len(program))})
		program = append(check, program...)
	}
	return program
}

// assembleFilter returns a filter that leaves to the host whatever the policy does not decide.
func assembleFilter(needs hal.Needs, hostSocket int) ([]bpf.RawInstruction, error) {
	processor, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	names, err := namesOn(processor, allowedCalls(needs))
	if err != nil {
		return nil, err
	}
	policy := seccomp.Policy{
		DefaultAction: seccomp.ActionKillProcess,
		Syscalls:      []seccomp.SyscallGroup{{Names: names, Action: seccomp.ActionAllow}},
	}
	allowed, err := policy.Assemble()
	if err != nil {
		return nil, err
	}
	askHost := bpf.RetConstant{Val: uint32(seccomp.ActionUserNotify)}
	// Another processor's calls have other numbers, so they must not come to the rules.
	program := []bpf.Instruction{
		bpf.LoadAbsolute{Off: architectureOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(processor.ID), SkipTrue: 1},
		askHost,
	}
	for _, r := range overridingRules() {
		program = append(program, r.instructions()...)
	}
	program = append(program, allowed[:len(allowed)-1]...) // The rules take the place of its default action.
	for _, r := range argumentRules(hostSocket) {
		program = append(program, r.instructions()...)
	}
	return bpf.Assemble(append(program, askHost))
}

// namesOn returns each name once, without those that only the other kind of processor has.
func namesOn(processor *arch.Info, names []string) ([]string, error) {
	var known []string
	for _, name := range names {
		_, isHere := processor.SyscallNames[name]
		_, isAnywhere := arch.X86_64.SyscallNames[name]
		switch {
		case !isHere && !isAnywhere:
			return nil, status.Errorf(status.InvalidArgument, "the driver needs the system call %q, which Linux does not have", name)
		case isHere && !slices.Contains(known, name):
			known = append(known, name)
		}
	}
	return known, nil
}
