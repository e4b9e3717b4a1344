package gpu

import (
	"fmt"
	"strings"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/dylib"
	"github.com/ireerun/ireerun/sdk/gpu/internal/abi"
)

// Library is a vendor's loaded library, as a [Vendor]'s functions are given it.
type Library struct {
	vendor  *Vendor
	symbols *Symbols
	path    string
	loaded  dylib.Library
	// functions has those of symbols, so that a warm call looks nothing up in the library.
	functions map[string]dylib.Function
}

// Function returns the function of that name, or 0 if the library has none.
func (l *Library) Function(symbol string) dylib.Function {
	if l == nil || l.loaded == 0 || symbol == "" {
		return 0
	}
	if function, ok := l.functions[symbol]; ok {
		return function
	}
	return l.loaded.Function(symbol)
}

// Call calls a function that returns a [Result], and turns a failure into an error with the fitting [hal.Code].
// A function that the library lacks fails as not supported. Convert pointers to uintptr within the argument list.
//
//go:uintptrescapes
func (l *Library) Call(symbol string, args ...uintptr) error {
	function := l.Function(symbol)
	if function == 0 {
		return hal.Errorf(hal.Unimplemented, "%w", &callError{abi.NotSupported, "the library has no function " + symbol})
	}
	return l.check(symbol, Result(function.CallWith(args)))
}

// Attribute returns an attribute of a device.
func (l *Library) Attribute(device, attribute uintptr) (int32, error) {
	if l == nil || l.symbols == nil {
		return 0, hal.Errorf(hal.FailedPrecondition, "no library is loaded; use the one that a Vendor's function is given")
	}
	var value int32
	if err := l.Call(l.symbols.DeviceGetAttribute, uintptr(unsafe.Pointer(&value)), attribute, device); err != nil {
		return 0, fmt.Errorf("reading attribute %d of the GPU: %w", attribute, err)
	}
	return value, nil
}

// load opens the first library that has every function.
func (v *Vendor) load(options hal.Options) (*Library, error) {
	if !v.named() {
		return nil, hal.Errorf(hal.InvalidArgument, "the driver's gpu.Vendor is incomplete; set its Name and Libraries")
	}
	symbols, err := v.Symbols.names()
	if err != nil {
		return nil, err
	}
	var tried strings.Builder
	for _, path := range v.candidates(options) {
		library, err := v.loadFile(path, symbols)
		if err == nil {
			return library, nil
		}
		fmt.Fprintf(&tried, "\n  %s: %s", path, strings.TrimPrefix(err.Error(), path+": "))
	}
	return nil, hal.Errorf(hal.Unavailable, "the %s library was not found or cannot be used; %s, or %s. Tried:%s",
		strings.ToUpper(v.Name), v.Install, v.howToPoint(), tried.String())
}

func (v *Vendor) loadFile(path string, symbols []string) (*Library, error) {
	loaded, err := dylib.Open(path)
	if err != nil {
		return nil, err
	}
	library := &Library{vendor: v, symbols: &v.Symbols, path: path, loaded: loaded, functions: map[string]dylib.Function{}}
	for _, symbol := range symbols {
		function := loaded.Function(symbol)
		if function == 0 && symbol != v.Symbols.DeviceGetUUID {
			return nil, fmt.Errorf("it has no %s, so it is too old or another library", symbol)
		}
		library.functions[symbol] = function
	}
	return library, nil
}
