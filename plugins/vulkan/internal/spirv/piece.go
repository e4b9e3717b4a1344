package spirv

import (
	"errors"
	"slices"
)

// Piece is where a part of a grid lies in the whole. Code from [Module.InPieces] reads it from a uniform buffer.
// The fourth number of each is padding.
type Piece struct {
	FirstWorkgroup [4]uint32
	WholeGrid      [4]uint32
	FirstThread    [4]uint32
}

const (
	builtInGridSize  = 24
	builtInWorkgroup = 26
	builtInThread    = 28
)

// memberFor has the member of a [Piece] that corrects each built-in variable.
var memberFor = map[uint32]uint32{builtInWorkgroup: 0, builtInGridSize: 1, builtInThread: 2}

// InPieces returns code that can run a grid a piece at a time, and sees the ids and the size of the whole. It takes
// a [Piece] at binding 0 of a further descriptor set.
//
// vkCmdDispatchBase cannot do that: its base counts against the device's limit, and its kernel sees the piece's size.
func (m *Module) InPieces(set uint32) (*Module, error) {
	builtIns := map[uint32]uint32{} // By variable.
	for in := range m.all(opDecorate) {
		if _, moves := memberFor[in.operand(2)]; moves && in.operand(1) == decorationBuiltIn {
			builtIns[in.operand(0)] = in.operand(2)
		}
	}
	vector, err := m.loadedType(builtIns)
	if err != nil || vector == 0 {
		return m, err
	}

	out := &Module{Version: m.Version, generator: m.generator, bound: m.bound}
	structType := out.newID()
	variable := out.newID()
	firstDecoration := m.find(opDecorate)
	firstFunction := m.find(opFunction)
	for i, in := range m.instructions {
		switch i {
		case firstDecoration:
			out.decorateUniform(variable, structType, set, len(memberFor), 16)
		case firstFunction:
			out.declareUniform(variable, structType, []uint32{vector, vector, vector})
		}
		builtIn, isBuiltIn := builtIns[in.operand(2)]
		switch {
		case in.op == opEntryPoint && m.Version >= version14:
			out.add(in.op, append(slices.Clone(in.operands), variable)...)
		case in.op == opLoad && isBuiltIn:
			piece := out.newID()
			out.add(opLoad, structType, piece, variable)
			out.addCorrectedLoad(in, builtIn, piece)
		default:
			out.add(in.op, in.operands...)
		}
	}
	return out, nil
}

// addCorrectedLoad gives the result of a load the value that it would have in the whole grid.
func (m *Module) addCorrectedLoad(load instruction, builtIn, piece uint32) {
	vector := load.operand(0)
	result := load.operand(1)
	if builtIn == builtInGridSize {
		m.add(opCompositeExtract, vector, result, piece, memberFor[builtIn])
		return
	}
	first := m.newID()
	withinPiece := m.newID()
	m.add(opCompositeExtract, vector, first, piece, memberFor[builtIn])
	m.add(opLoad, vector, withinPiece, load.operand(2))
	m.add(opIAdd, vector, result, first, withinPiece)
}

// loadedType returns the one type as which the variables are loaded, or 0 if none is. It fails if they have other uses.
func (m *Module) loadedType(variables map[uint32]uint32) (uint32, error) {
	errOtherUse := errors.New("the kernel reads its place in the grid otherwise than IREE's compiler does")
	isOne := func(id uint32) bool {
		_, found := variables[id]
		return found
	}
	var loaded uint32
	for _, in := range m.instructions {
		switch in.op {
		case opLoad:
			if !isOne(in.operand(2)) {
				continue
			}
			if loaded != 0 && loaded != in.operand(0) {
				return 0, errOtherUse
			}
			loaded = in.operand(0)
		case opStore, opCopyMemory: // Any further operands are no ids.
			if isOne(in.operand(1)) {
				return 0, errOtherUse
			}
		case opAccessChain, opInBoundsAccessChain, opCopyObject, opFunctionCall:
			if slices.ContainsFunc(in.operands, isOne) {
				return 0, errOtherUse
			}
		}
	}
	return loaded, nil
}
