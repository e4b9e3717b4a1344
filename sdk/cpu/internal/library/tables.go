package library

import "github.com/ireerun/ireerun/core/hal"

const (
	maxEntries = 1 << 20
	localPage  = 4096
)

// Offsets that every version shares, in the library and in its header.
const (
	importCountAt, importNamesAt           = 8, 16
	exportCountAt, entriesAt, attributesAt = 24, 32, 40
	versionAt, nameAt, sanitizerAt         = 0, 8, 20
)

// layout is where one version of the library keeps the rest.
type layout struct {
	version                  uintptr
	namesAt, constantCountAt uintptr
	// An export's attributes hold, from pagesAt: local memory pages (u16), constants (u8) and bindings (u8).
	attributesSize, pagesAt uintptr
}

// layouts lists 0.6, from IREE 3.8 on, and 0.5.
var layouts = [...]layout{
	{version: 6, namesAt: 64, constantCountAt: 104, attributesSize: 64, pagesAt: 8},
	{version: 5, namesAt: 48, constantCountAt: 80, attributesSize: 72, pagesAt: 0},
}

// tables is what a library says of itself.
type tables struct {
	Info hal.ExecutableInfo
	// Entries has the function of each export.
	Entries   []uintptr
	imports   []string
	constants int
}

func readTables(memory memory, library uintptr, layout layout) (tables, error) {
	r := &reader{memory: memory}
	header := r.pointer(library)
	if header == 0 {
		r.fail("it has no header")
		return tables{}, r.err
	}
	if version := r.number(header+versionAt, 4); version != uint64(layout.version) {
		r.fail("it has version %d where %d was asked for", version, layout.version)
	}
	var t tables
	t.Info.Name = r.name(header + nameAt)
	if err := checkSanitizer(t.Info.Name, r.number(header+sanitizerAt, 4)); err != nil {
		return tables{}, err
	}
	t.constants = int(r.number(library+layout.constantCountAt, 4))
	imports, exports := r.number(library+importCountAt, 4), r.number(library+exportCountAt, 4)
	if imports > maxEntries || exports > maxEntries {
		r.fail("it claims %d imports and %d exports, past the limit of %d", imports, exports, maxEntries)
	}
	for i := uintptr(0); i < uintptr(imports) && r.err == nil; i++ {
		t.imports = append(t.imports, r.name(r.pointer(library+importNamesAt)+i*pointerSize))
	}
	for i := uintptr(0); i < uintptr(exports) && r.err == nil; i++ {
		t.Entries = append(t.Entries, r.function(r.pointer(library+entriesAt)+i*pointerSize))
		t.Info.Exports = append(t.Info.Exports, readExport(r, library, layout, i))
	}
	return t, r.err
}

func readExport(r *reader, library uintptr, layout layout, index uintptr) hal.Export {
	export := hal.Export{Block: [3]uint32{1, 1, 1}}
	if names := r.pointer(library + layout.namesAt); names != 0 {
		export.Name = r.name(names + index*pointerSize)
	}
	if attributes := r.pointer(library + attributesAt); attributes != 0 {
		at := attributes + index*layout.attributesSize + layout.pagesAt
		export.SharedMemory = int64(r.number(at, 2)) * localPage
		export.Constants = int(r.number(at+2, 1))
		export.Bindings = int(r.number(at+3, 1))
	}
	return export
}
