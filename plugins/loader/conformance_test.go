//go:build linux && (amd64 || arm64)

package loader_test

import (
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/sdk/conformance"
)

// conform runs the suite, in which no check may fail or be skipped.
func conform(t *testing.T, config core.Config) {
	t.Helper()
	target := conformance.Target{Config: config, Kernels: map[string][]byte{format: read(t, kernelsFile)}}
	err := conformance.Run(t.Context(), target, func(result conformance.Result) {
		if result.Outcome != conformance.Passed {
			t.Errorf("%s %s: %s", result.Name, result.Outcome, result.Detail)
		}
	})
	if err != nil {
		t.Error(err)
	}
}

func TestTheExampleConforms(t *testing.T) {
	conform(t, configFor(build(t, "-std=c11", "-pedantic", "-O2", example)))
}

func TestTheExampleConformsInASandbox(t *testing.T) {
	config := sandboxed(t, build(t, "-O2", example))
	conform(t, config)
}

func TestADeviceMayNeedWiderAlignmentThanTheCompilers(t *testing.T) {
	config := configFor(buildAltered(t, alterations{"OPEN": "out->limits.binding_alignment = 256"}))
	conform(t, config)
	expectError(t, dispatchAt(t.Context(), open(t, config), "mark", 64), core.ErrInvalidArgument, "64 bytes past a multiple of 256")
}

func TestOptionalAbilitiesConform(t *testing.T) {
	library := build(t, "-O2", "testdata/able.c")
	for abilities, uses := range map[string][]string{
		"none":                        {"kept", "forget", "close"},
		"streams allocate pin":        {"another stream", "allocate", "pin", "close"},
		"queues":                      {"starting ahead", "declining", "kept", "close"},
		"queues streams allocate pin": {"starting ahead", "another stream", "allocate", "close"},
		"allocate import":             {"import_block", "close"},
	} {
		t.Run(abilities, func(t *testing.T) {
			var printed plugintest.Transcript
			config := configFor(library)
			config.Devices[0].Env = []string{"ABILITIES=" + abilities}
			config.Stderr = &printed
			conform(t, config)
			for _, use := range uses {
				if !strings.Contains(printed.String(), "used "+use+"\n") {
					t.Errorf("the suite never used %s", use)
				}
			}
			if strings.Contains(printed.String(), "leaked") {
				t.Error("the device was closed before all its objects were")
			}
		})
	}
}
