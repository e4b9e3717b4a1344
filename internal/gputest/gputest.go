// Package gputest supplies GPU executables to tests.
package gputest

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	flatbuffers "github.com/google/flatbuffers/go"
)

// Path returns the path of a file in the testdata of sdk/gpu, for a test of any package.
func Path(name string) string {
	folder, _ := os.Getwd()
	for !isModuleRoot(folder) && folder != filepath.Dir(folder) {
		folder = filepath.Dir(folder)
	}
	return filepath.Join(folder, "sdk", "gpu", "testdata", name)
}

func isModuleRoot(folder string) bool {
	_, err := os.Stat(filepath.Join(folder, "go.mod"))
	return err == nil
}

// Executable returns the executable with a given identifier from a test module. One without a header does not tell
// its length, so the rest of the module follows it.
func Executable(t testing.TB, module, magic string) []byte {
	t.Helper()
	data, err := os.ReadFile(Path(module + ".vmfb"))
	if err != nil {
		t.Fatal(err)
	}
	at := bytes.Index(data, []byte(magic))
	if at < 0 {
		t.Fatalf("%s holds no %s executable", module, magic)
	}
	const headerBytes = 64
	version := binary.LittleEndian.Uint32(data[at+4:])
	size := binary.LittleEndian.Uint64(data[at+8:])
	if version == 0 && size < uint64(len(data)) {
		return data[at:][:headerBytes+size]
	}
	return data[at-4:]
}

// Export is an export for [Build].
type Export struct {
	Name                string
	Image, SharedMemory uint32
	Block               [3]uint32
}

// Build makes an executable that no compiler would. It lists one image a number of times.
func Build(magic string, image []byte, times int, exports ...Export) []byte {
	b := flatbuffers.NewBuilder(0)
	text := b.CreateByteString(image)
	b.StartObject(1)
	b.PrependUOffsetTSlot(0, text, 0)
	module := b.EndObject()
	modules := make([]flatbuffers.UOffsetT, times)
	for i := range modules {
		modules[i] = module
	}
	var tables []flatbuffers.UOffsetT
	for _, export := range exports {
		name := b.CreateString(export.Name)
		b.StartObject(4)
		b.PrependUint32Slot(0, export.Image, 0)
		b.PrependUOffsetTSlot(1, name, 0)
		for axis := range export.Block {
			b.PrependUint32(export.Block[2-axis])
		}
		b.PrependStructSlot(2, b.Offset(), 0)
		b.PrependUint32Slot(3, export.SharedMemory, 0)
		tables = append(tables, b.EndObject())
	}
	exportList, moduleList := b.CreateVectorOfTables(tables), b.CreateVectorOfTables(modules)
	b.StartObject(2)
	b.PrependUOffsetTSlot(0, exportList, 0)
	b.PrependUOffsetTSlot(1, moduleList, 0)
	b.FinishWithFileIdentifier(b.EndObject(), []byte(magic))
	return b.FinishedBytes()
}
