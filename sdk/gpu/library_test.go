package gpu

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core/hal"
)

func madeUpVendor() *Vendor {
	v := &Vendor{Name: "acme", Install: "install Acme", Libraries: []string{"libacme.so", "libacme.so.2"}, Folders: []string{"/absent/acme"}}
	for field, value := range reflect.ValueOf(&v.Symbols).Elem().Fields() {
		value.SetString("acme" + field.Name)
	}
	return v
}

func TestAnIncompleteVendorSaysWhatItLacks(t *testing.T) {
	lacksFree := madeUpVendor()
	lacksFree.Symbols.MemFree = ""
	for want, v := range map[string]*Vendor{"Symbols.MemFree": lacksFree, "Name and Libraries": {Name: "acme"}} {
		if _, err := v.Open(t.Context(), hal.Settings{}); !errors.Is(err, hal.InvalidArgument) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSearchOrder(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the paths are those of Unix; TestPlacesKeepTheirDrives has those of Windows")
	}
	folder := t.TempDir()
	t.Chdir(folder)
	versioned := filepath.Join(folder, "libacme.so.2")
	if err := os.WriteFile(versioned, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	empty := t.TempDir()
	for _, c := range []struct {
		option, variable string
		want             []string
	}{
		{"", "", []string{"libacme.so", "libacme.so.2", "/absent/acme"}},
		{"", " ; ", []string{"libacme.so", "libacme.so.2", "/absent/acme"}},
		{"", empty + ";file:/a/b.so;" + folder + "\r\n", []string{empty + "/libacme.so", "/a/b.so", versioned}},
		{"file:/a/b.so:/c", "/ignored", []string{"/a/b.so", "/c"}},
		{"libacme.so.2", "", []string{versioned}},
	} {
		t.Setenv("IREE_ACME_DYLIB_PATH", c.variable)
		if got := madeUpVendor().candidates(hal.Options{libraryPathOption: c.option}); !slices.Equal(got, c.want) {
			t.Errorf("option %q and variable %q give %q, want %q", c.option, c.variable, got, c.want)
		}
	}
}

func TestNoLibrary(t *testing.T) {
	v := madeUpVendor()
	v.Name = "acme-x"
	_, err := v.Open(t.Context(), hal.Settings{})
	if !errors.Is(err, hal.Unavailable) {
		t.Fatalf("got %v", err)
	}
	for _, want := range []string{"install Acme", "with IREE_ACME_X_DYLIB_PATH or the device option", "\n  libacme.so.2: "} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in %v", want, err)
		}
	}
}
