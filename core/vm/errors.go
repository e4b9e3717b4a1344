package vm

import (
	"fmt"
	"strings"

	"github.com/ireerun/ireerun/internal/bytecode"
)

// Error is the failure of a call, with the bytecode's stack.
type Error struct {
	// Err is the cause, as a native returned it if one did.
	Err error
	// Import is the whole name of the native that failed, or "".
	Import string
	// Stack starts at the innermost frame.
	Stack []Frame
}

// Frame is a place in bytecode.
type Frame struct {
	Module, Function string
	// Location is "file:line:column", or "" if the module does not say. The newest compilers keep the locations of a
	// module's last function only.
	Location string
	// Repeats is how many more frames, all like this one, come next and are left out.
	Repeats int
}

// Error returns the cause's text, then a short line for the native and for each of the innermost frames.
func (e *Error) Error() string {
	if e.Unwrap() == nil {
		return "a call failed"
	}
	const mostShown = 12
	var text strings.Builder
	text.WriteString(e.Err.Error())
	if e.Import != "" {
		text.WriteString("\n  in " + e.Import)
	}
	hidden := 0
	for i, frame := range e.Stack {
		outermost := i == len(e.Stack)-1
		if i >= mostShown && !outermost {
			hidden += 1 + frame.Repeats
			continue
		}
		if hidden > 0 {
			fmt.Fprintf(&text, "\n  ... %d more frames", hidden)
		}
		text.WriteString("\n  in " + place(frame.Function, frame.Location))
		if frame.Repeats > 0 {
			fmt.Fprintf(&text, " (repeated %d more times)", frame.Repeats)
		}
	}
	return text.String()
}

// Unwrap returns Err.
func (e *Error) Unwrap() error {
	if e == nil {
		return nil
	}
	return e.Err
}

func place(function, location string) string {
	const longestName = 1024
	function = function[:min(len(function), longestName)]
	if location == "" {
		return function
	}
	return function + " at " + location
}

// Site is an instruction in a module. It is small, comparable and valid for ever. The zero Site is nowhere.
type Site struct {
	code *bytecode.Function
	pc   int
}

// Function returns the name of the function that the site is in.
func (s Site) Function() string {
	if s.code == nil {
		return ""
	}
	return s.code.Name
}

// String returns text like "main at model.mlir:12:3", or "" for the zero Site.
func (s Site) String() string {
	if s.code == nil {
		return ""
	}
	return place(s.code.Name, s.code.Location(s.pc))
}

// Site returns where the running native was called from, or the zero Site outside a call. It does not allocate.
func (t *Thread) Site() Site {
	if t == nil || len(t.frames) == 0 {
		return Site{}
	}
	f := t.top()
	return Site{f.code, f.pc}
}

// Stack returns the frames that led to the running native, the innermost first.
func (t *Thread) Stack() []Frame {
	if t == nil {
		return nil
	}
	var stack []Frame
	var previous Site
	locations := map[Site]string{}
	for i := len(t.frames) - 1; i >= 0; i-- {
		site := Site{t.frames[i].code, t.frames[i].pc}
		if site == previous {
			stack[len(stack)-1].Repeats++
			continue
		}
		if _, known := locations[site]; !known {
			locations[site] = site.code.Location(site.pc)
		}
		stack = append(stack, Frame{Module: site.code.Module.Name, Function: site.code.Name, Location: locations[site]})
		previous = site
	}
	return stack
}
