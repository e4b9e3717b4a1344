package spirv

import (
	"encoding/binary"
	"slices"
	"testing"
)

// The ids of the sample.
const (
	entry = 1 + iota
	word
	vector
	length
	array
	sharedPointer
	shared
	inputPointer
	workgroup
	loaded
	firstFree
)

const version13 = 0x10300

// sample has a kernel of 64 threads with 100 shared words, whose body is that instruction.
func sample(t *testing.T, version uint32, body instruction) *Module {
	t.Helper()
	m := &Module{Version: version, bound: firstFree}
	m.add(opCapability, 1)
	m.add(opExtension, textOperands("SPV_EXT_physical_storage_buffer")...)
	m.add(opEntryPoint, slices.Concat([]uint32{5, entry}, textOperands("main"), []uint32{shared, workgroup})...)
	m.add(opExecutionMode, entry, 17, 32, 2, 1)
	m.add(opDecorate, workgroup, decorationBuiltIn, builtInWorkgroup)
	m.add(opDecorate, loaded, 4469)
	m.add(opTypeInt, word, 32, 0)
	m.add(opTypeVector, vector, word, 3)
	m.add(opConstant, word, length, 100)
	m.add(opTypeArray, array, word, length)
	m.add(opTypePointer, sharedPointer, classWorkgroup, array)
	m.add(opVariable, sharedPointer, shared, classWorkgroup)
	m.add(opTypePointer, inputPointer, classInput, vector)
	m.add(opVariable, inputPointer, workgroup, classInput)
	m.add(opFunction, 0, entry)
	m.add(body.op, body.operands...)
	m.add(opFunctionEnd)
	code, _ := binary.Append(nil, binary.LittleEndian, m.Words())
	parsed, err := Parse(code)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

var load = newInstruction(opLoad, vector, loaded, workgroup)

func interfaceOf(m *Module) []uint32 {
	entryPoint := m.instructions[m.find(opEntryPoint)]
	_, start := entryPoint.text(2)
	return entryPoint.operands[start:]
}

func TestWhatAKernelNeeds(t *testing.T) {
	m := sample(t, version13, load)
	if block, size := m.Blocks()["main"], m.SharedMemory(); block != [3]uint32{32, 2, 1} || size != 400 {
		t.Errorf("got a block of %v, and %d shared bytes", block, size)
	}
}

func TestRepairKeepsToTheRulesOfEachVersion(t *testing.T) {
	for version, want := range map[uint32]struct {
		variables   []uint32
		decorations int
	}{version13: {[]uint32{workgroup}, 1}, version14: {[]uint32{shared, workgroup}, 2}} {
		m := sample(t, version, load)
		m.Repair()
		decorations := len(slices.Collect(m.all(opDecorate)))
		if !slices.Equal(interfaceOf(m), want.variables) || decorations != want.decorations {
			t.Errorf("%s: the interface is %v, with %d decorations", VersionText(version), interfaceOf(m), decorations)
		}
		if !m.instructions[m.find(opExtension)].declares("SPV_KHR_physical_storage_buffer") {
			t.Errorf("%s: the extension keeps its old name", VersionText(version))
		}
	}
}

// What the changed code computes is tested on a device, for the older versions that the compiler mostly writes.
func TestFromVersion14ThePieceIsInTheInterface(t *testing.T) {
	for version, variables := range map[uint32]int{version13: 2, version14: 3} {
		m := sample(t, version, load)
		before := m.Words()
		changed, err := m.InPieces(1)
		if err != nil || len(interfaceOf(changed)) != variables || changed.find(opIAdd) < 0 {
			t.Errorf("%s: got %v, %v", VersionText(version), changed, err)
		}
		if !slices.Equal(m.Words(), before) {
			t.Error("the original was changed")
		}
	}
}

func TestAnIDThatIsNotLoadedWholeCannotBeMoved(t *testing.T) {
	if _, err := sample(t, version13, newInstruction(opAccessChain, inputPointer, loaded, workgroup, length)).InPieces(1); err == nil {
		t.Error("the kernel would see wrong ids")
	}
}
