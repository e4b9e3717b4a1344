package bytecode

import (
	"fmt"
	"sort"

	"github.com/ireerun/ireerun/internal/flat"
)

// The fields of DebugDatabaseDef. The table of locations is a union, which takes two.
const (
	debugLocationKinds = iota
	debugLocations
	debugFunctions
)

// The fields of FunctionSourceMapDef.
const (
	sourceMapName = iota
	sourceMapEntries
)

// sourceMapEntrySize is that of an offset in the bytecode, then the index of a location.
const sourceMapEntrySize = 8

// The kinds of location.
const (
	callSiteLocation = 1 + iota
	fileLocation
	fusedLocation
	namedLocation
)

// The fields of each kind of location.
const (
	callSiteCallee, callSiteCaller = 0, 1
	fileName, fileLine, fileColumn = 0, 1, 2
	fusedParts                     = 1
	namedChild                     = 1
)

// debug opens the debug database. Damage there only costs names and locations, so it is read as needed.
func (m *Module) debug() flat.Table { return flat.NewReader(m.flatBuffer).Root().Table(fieldDebug) }

// sourceMap returns a function's name and locations, which may be absent.
//
// Newer compilers write every function's map over the first entry, so that only the last function's remains.
func (f *Function) sourceMap(debug flat.Table) flat.Table {
	index := f.Index
	if flat.Count(debug, debugFunctions) == 1 {
		index -= len(f.Module.Functions) - 1
	}
	return flat.Element(debug, debugFunctions, index)
}

// Location returns "file:line:column" for an instruction or the nearest one before it that has one, or "".
func (f *Function) Location(pc int) string {
	const mostTried = 64
	debug := f.Module.debug()
	entries := f.sourceMap(debug).Vector(sourceMapEntries, sourceMapEntrySize)
	count := len(entries) / sourceMapEntrySize
	end := sort.Search(count, func(i int) bool { return int32At(entries, sourceMapEntrySize*i) > int(f.Offsets[pc]) })
	for i := end - 1; i >= max(0, end-mostTried); i-- {
		steps := mostTried
		location := int32At(entries, sourceMapEntrySize*i+4)
		if text := source(debug, location, &steps); text != "" {
			return text
		}
	}
	return ""
}

// source finds the first file position inside a location. Locations may form cycles, so steps counts down.
func source(debug flat.Table, index int, steps *int) string {
	location := flat.Element(debug, debugLocations, index)
	kinds := debug.Vector(debugLocationKinds, 1) // Empty if finding the location met damage.
	*steps--
	if *steps < 0 || index < 0 || index >= len(kinds) {
		return ""
	}
	switch kinds[index] {
	case fileLocation:
		return fmt.Sprintf("%.1024s:%d:%d",
			flat.Text(location, fileName), intField(location, fileLine), intField(location, fileColumn))
	case callSiteLocation:
		if text := source(debug, intField(location, callSiteCallee), steps); text != "" {
			return text
		}
		return source(debug, intField(location, callSiteCaller), steps)
	case namedLocation:
		return source(debug, intField(location, namedChild), steps)
	case fusedLocation:
		parts := location.Vector(fusedParts, 4)
		for at := 0; at < len(parts) && *steps > 0; at += 4 {
			if text := source(debug, int32At(parts, at), steps); text != "" {
				return text
			}
		}
	}
	return ""
}
