//go:build amd64

package cpu_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core/hal"
)

// Core explains a crash from the report, by matching the stack pointer in it to a lane.
func TestFaultsEndTheProcessWithAReport(t *testing.T) {
	const stack, childVariable = 16 << 20, "CPU_TEST_CHILD"
	for name, c := range map[string]struct {
		kernel   string
		constant uint32
		want     string
		overflow bool
	}{
		"stray":    {"stray", 0x1234, `Exception 0x0+c0000005 0x0+ 0x0+1234 `, false},
		"illegal":  {"illegal", 0, `Exception 0x0+c000001d `, false},
		"overflow": {"frame", stack + 4096, `Exception 0x0+c00000fd `, true},
		"leap":     {"frame", stack + 3<<20, `Exception 0x0+c00000fd `, true},
		"too far":  {"frame", 8 * stack, "", true}, // Windows has no stack on which to run the handler.
	} {
		for format, source := range map[string]hal.Source{"embedded": embedded("v6.elf"), "system": system("hosted")} {
			t.Run(name+"/"+format, func(t *testing.T) {
				if os.Getenv(childVariable) != "" {
					lanes := make([]hal.Lane, 1)
					f := open(t, hal.Settings{Lanes: lanes}, source)
					check(t, f.run(f.dispatch("frame", 1, []uint32{stack - 4096})))
					fmt.Printf("low %#x\n", lanes[0].StackLow)
					fmt.Println("survived", f.run(f.dispatch(c.kernel, 1, []uint32{c.constant})))
					return
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				child := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
				child.Env = append(os.Environ(), childVariable+"=1", "TMP="+t.TempDir())
				report, err := child.CombinedOutput()
				number := func(label string) uint64 {
					match := regexp.MustCompile(`(?m)^` + label + ` +(0x\w+)$`).FindSubmatch(report)
					if match == nil {
						t.Fatalf("exit %v, and no %s in the report:\n%s", err, label, report)
					}
					return must(strconv.ParseUint(string(match[1]), 0, 64))
				}
				low := number("low")
				if c.want == "" {
					const accessViolation, underWine = 0xC0000005, 0
					status := uint32(child.ProcessState.ExitCode())
					if bytes.Contains(report, []byte("survived")) || status != accessViolation && status != underWine {
						t.Fatalf("exit %v:\n%s", err, report)
					}
					return
				}
				if pointer := number("rsp"); err == nil || !regexp.MustCompile(c.want).Match(report) || pointer < low != c.overflow || pointer > low+stack {
					t.Fatalf("exit %v, stack from %#x:\n%s", err, low, report)
				}
			})
		}
	}
}
