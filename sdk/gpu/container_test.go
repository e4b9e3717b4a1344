package gpu

import (
	"bytes"
	"encoding/binary"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/gputest"
)

var magics = []string{"HIP1", "CDA1"}

func TestBothLayoutsOfBothVendors(t *testing.T) {
	want := hal.Export{Name: "add", Bindings: 2, Constants: 1, Block: [3]uint32{1, 1, 1}}
	for module, magicAt := range map[string]int{"add": 0, "add_bare": 4} {
		for _, magic := range magics {
			data := gputest.Executable(t, module, magic)
			if got := bytes.Index(data, []byte(magic)); got != magicAt {
				t.Errorf("%s has %s at %d, so it does not test the layout with it at %d", module, magic, got, magicAt)
			}
			c, err := parseContainer(data, magic)
			if err != nil {
				t.Fatal(err)
			}
			rightImage := len(c.images) == 1 && isELF(c.images[0]) == (magic == "HIP1")
			if !rightImage || !reflect.DeepEqual(c.exports, []containerExport{{Export: want}}) {
				t.Errorf("%s for %s has %d images and the exports %+v", module, magic, len(c.images), c.exports)
			}
		}
	}
}

func TestDamagedExecutables(t *testing.T) {
	const headerBytes = 64
	whole := gputest.Executable(t, "add", "HIP1")
	patched := func(at int, value uint32) []byte {
		data := bytes.Clone(whole)
		binary.LittleEndian.PutUint32(data[at:], value)
		return data
	}
	elf := bytes.Index(whole, []byte("\x7fELF"))
	image := bytes.Repeat([]byte("x"), 1000)
	block := [3]uint32{1, 1, 1}
	built := func(images int, export gputest.Export) []byte { return gputest.Build("HIP1", image, images, export) }
	for text, data := range map[string][]byte{
		"identifier HIP1":      gputest.Executable(t, "add", "CDA1"),
		"header version 7":     patched(4, 7),
		"header promises":      whole[:len(whole)/2],
		"refers to 4 at":       patched(headerBytes, 1<<31),
		"ELF file that refers": patched(elf+40, 1<<20),
		"overlap":              built(10, gputest.Export{Name: "k", Block: block}),
		"limit is 65536":       built(maxEntries+1, gputest.Export{Name: "k", Block: block}),
		"in image 1 of 1":      built(1, gputest.Export{Name: "k", Block: block, Image: 1}),
		"no valid name":        built(1, gputest.Export{Name: "k\x00", Block: block}),
		"no block size":        built(1, gputest.Export{Name: "k"}),
		"image 0 is empty":     gputest.Build("HIP1", nil, 1),
	} {
		if _, err := parseContainer(data, "HIP1"); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
}

func FuzzContainer(f *testing.F) {
	for _, magic := range magics {
		f.Add(gputest.Executable(f, "add", magic))
		f.Add(gputest.Executable(f, "add_bare", magic))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, magic := range magics {
			c, err := parseContainer(data, magic)
			if err != nil {
				if !errors.Is(err, hal.InvalidArgument) && !errors.Is(err, hal.Incompatible) {
					t.Fatalf("no fitting code on %v", err)
				}
				continue
			}
			size := 0
			for _, image := range c.images {
				size += len(image)
			}
			for _, export := range c.exports {
				size += len(export.Name)
			}
			if size > len(data) {
				t.Fatalf("%d bytes became %d", len(data), size)
			}
		}
	})
}
