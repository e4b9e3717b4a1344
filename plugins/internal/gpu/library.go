package gpu

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
)

// Library is a vendor's loaded library. It is never unloaded, since it may have started threads.
type Library struct {
	vendor    *Vendor
	path      string
	functions [Calls]uintptr
}

// Has reports whether the library has a call that is optional.
func (l *Library) Has(call Call) bool { return l.functions[call] != 0 }

// Invoke makes a call and returns its raw result. Convert pointers to uintptr within the argument list.
//
//go:uintptrescapes
func (l *Library) Invoke(call Call, args ...uintptr) uintptr {
	return callNative(l.functions[call], args)
}

// Do makes a call and turns a failure into an error. Convert pointers to uintptr within the argument list.
//
//go:uintptrescapes
func (l *Library) Do(call Call, args ...uintptr) error {
	return l.check(call, Result(callNative(l.functions[call], args)))
}

// Attribute returns an attribute of a device.
func (l *Library) Attribute(device, attribute uintptr) (int32, error) {
	var value int32
	if err := l.Do(DeviceGetAttribute, uintptr(unsafe.Pointer(&value)), attribute, device); err != nil {
		return 0, fmt.Errorf("reading attribute %d of the GPU: %w", attribute, err)
	}
	return value, nil
}

// Text returns the C string at the start of buffer.
func Text(buffer []byte) string {
	text, _, _ := bytes.Cut(buffer, []byte{0})
	return string(text)
}

// TextAt returns the C string at an address in the library's memory, which may be null.
func TextAt(address uintptr) string {
	start := *(**byte)(unsafe.Pointer(&address))
	length := 0
	for start != nil && *(*byte)(unsafe.Add(unsafe.Pointer(start), length)) != 0 {
		length++
	}
	return string(unsafe.Slice(start, length))
}

func (v *Vendor) pathVariable() string { return "IREE_" + strings.ToUpper(v.Name) + "_DYLIB_PATH" }

// howToPoint ends every error that another copy of the library might cure.
func (v *Vendor) howToPoint() string {
	return fmt.Sprintf("give the library's folder or file with --%s_dylib_path, %s or the device option %s",
		v.Name, v.pathVariable(), libraryPathOption)
}

// load opens the first library that has every call.
func (v *Vendor) load(options hal.Options) (*Library, error) {
	runtime.LockOSThread() // The reason for a failed dlopen is kept by the thread.
	defer runtime.UnlockOSThread()
	var tried strings.Builder
	for _, path := range v.candidates(options) {
		library, err := v.loadFile(path)
		if err == nil {
			return library, nil
		}
		fmt.Fprintf(&tried, "\n  %s: %s", path, strings.TrimPrefix(err.Error(), path+": "))
	}
	return nil, hal.Errorf(hal.Unavailable, "the %s library was not found or cannot be used; %s, or %s. Tried:%s",
		strings.ToUpper(v.Name), v.Install, v.howToPoint(), tried.String())
}

func (v *Vendor) loadFile(path string) (*Library, error) {
	handle, err := dlopen(path)
	if err != nil {
		return nil, err
	}
	library := &Library{vendor: v, path: path}
	for call, symbol := range v.Symbols {
		if symbol == "" {
			continue
		}
		library.functions[call] = dlsym(handle, symbol)
		optional := Call(call) == DeviceGetUUID || Call(call) == DeviceGetProperties
		if library.functions[call] == 0 && !optional {
			return nil, fmt.Errorf("it has no %s, so it is too old or another library", symbol)
		}
	}
	return library, nil
}

// candidates lists what to pass to dlopen. Once the user names places, only those count.
func (v *Vendor) candidates(options hal.Options) []string {
	places := splitPlaces(options.Text(libraryPathOption))
	if len(places) == 0 {
		places = splitPlaces(os.Getenv(v.pathVariable()))
	}
	var paths []string
	if len(places) == 0 {
		paths = slices.Clone(v.Libraries)
		places = v.Folders
	}
	for _, place := range places {
		paths = append(paths, v.candidatesIn(place)...)
	}
	return paths
}

// candidatesIn lists the libraries in a folder, or else the one path that will explain their absence.
func (v *Vendor) candidatesIn(place string) []string {
	if absolute, err := filepath.Abs(place); err == nil {
		place = absolute // The system would search for a bare name.
	}
	if info, err := os.Stat(place); err != nil || !info.IsDir() {
		return []string{place}
	}
	var paths []string
	for _, name := range v.Libraries {
		path := filepath.Join(place, name)
		if _, err := os.Stat(path); err == nil {
			paths = append(paths, path)
		}
	}
	if len(paths) == 0 {
		return []string{filepath.Join(place, v.Libraries[0])}
	}
	return paths
}

// splitPlaces reads a list as PATH has it, or as IREE does: with semicolons, and "file:" before a file.
func splitPlaces(list string) []string {
	var places []string
	for _, entry := range strings.Split(list, ";") {
		parts := filepath.SplitList(entry)
		for i, part := range parts {
			part = strings.TrimSpace(part)
			isFilePrefix := part == "file" && i < len(parts)-1
			if part != "" && !isFilePrefix {
				places = append(places, part)
			}
		}
	}
	return places
}
