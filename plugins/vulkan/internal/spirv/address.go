package spirv

import (
	"errors"
	"slices"
)

const (
	capabilityAddresses = 5347
	capabilityMatrices  = 6022
	addressingPhysical  = 5348
	addressExtension    = "SPV_KHR_physical_storage_buffer"
	// accessAligned is a bit of a load's or a store's mask. Its operand comes first after the mask.
	accessAligned = 2
)

var errOtherBufferUse = errors.New("the kernel uses its buffers in a way that needs descriptors")

// ByAddress returns code that finds its storage buffers by their addresses, which no limit on a descriptor's range binds.
// It takes them as 64-bit numbers, one for each of bindings, in a uniform buffer at binding 0 of descriptor set 0.
func (m *Module) ByAddress(bindings []uint32) (*Module, error) {
	c := &addressChange{
		out:       &Module{Version: m.Version, generator: m.generator, bound: m.bound},
		bindings:  bindings,
		members:   map[uint32]uint32{},
		alignment: map[uint32]uint32{},
	}
	if err := c.survey(m); err != nil {
		return nil, err
	}
	c.table = c.out.newID()
	c.tableType = c.out.newID()
	firstDecoration := m.find(opDecorate)
	firstFunction := m.find(opFunction)
	const functionAndLabel = 2
	body := firstFunction + functionAndLabel
	for body < len(m.instructions) && m.instructions[body].op == opVariable {
		body++
	}
	c.out.add(opCapability, capabilityAddresses)
	for i, in := range m.instructions {
		switch i {
		case firstDecoration:
			c.decorateTable()
		case firstFunction:
			c.declareTable()
		case body:
			c.definePointers()
		}
		c.translate(in)
	}
	return c.out, nil
}

// addressChange is the state of [Module.ByAddress].
type addressChange struct {
	out      *Module
	bindings []uint32
	// buffers are the variables to replace, and members has the place of each in the table.
	buffers []instruction
	members map[uint32]uint32
	// alignment has the size of the numbers in each type, in each type of pointer to a buffer, and behind each such pointer.
	alignment map[uint32]uint32
	// word and pair are types, or 0 until they are found or declared. A pair of words is an address.
	word, pair       uint32
	table, tableType uint32
}

// survey finds the buffers, and refuses code that the change would break.
func (c *addressChange) survey(m *Module) error {
	bindingOf := map[uint32]uint32{}
	functions := 0
	for _, in := range m.instructions {
		switch in.op {
		case opCapability:
			if in.operand(0) == capabilityMatrices {
				return errOtherBufferUse
			}
		case opArrayLength, opCopyMemory, opPtrAccessChain:
			return errOtherBufferUse
		case opFunction:
			functions++
		case opDecorate:
			if in.operand(1) == decorationBinding {
				bindingOf[in.operand(0)] = in.operand(2)
			}
		case opVariable:
			binding, isBound := bindingOf[in.operand(1)]
			if !isBound {
				continue
			}
			member := slices.Index(c.bindings, binding)
			if member < 0 || in.operand(2) != classStorageBuffer {
				return errOtherBufferUse
			}
			c.buffers = append(c.buffers, in)
			c.members[in.operand(1)] = uint32(member)
		}
	}
	if functions != 1 || len(c.buffers) == 0 {
		return errOtherBufferUse
	}
	return nil
}

func (c *addressChange) isBuffer(id uint32) bool {
	_, is := c.members[id]
	return is
}

func (c *addressChange) decorateTable() {
	c.out.decorateUniform(c.table, c.tableType, 0, len(c.bindings), 8)
}

func (c *addressChange) declareTable() {
	if c.word == 0 {
		c.word = c.out.newID()
		c.out.add(opTypeInt, c.word, 32, 0)
	}
	if c.pair == 0 {
		c.pair = c.out.newID()
		c.out.add(opTypeVector, c.pair, c.word, 2)
	}
	c.out.declareUniform(c.table, c.tableType, slices.Repeat([]uint32{c.pair}, len(c.bindings)))
}

// definePointers gives the id of each buffer's variable to a pointer.
func (c *addressChange) definePointers() {
	table := c.out.newID()
	c.out.add(opLoad, c.tableType, table, c.table)
	for _, buffer := range c.buffers {
		address := c.out.newID()
		c.out.add(opCompositeExtract, c.pair, address, table, c.members[buffer.operand(1)])
		c.out.add(opBitcast, buffer.operand(0), buffer.operand(1), address)
	}
}

func (c *addressChange) translate(in instruction) {
	c.noteType(in)
	operands := slices.Clone(in.operands)
	switch {
	case in.op == opDecorate && c.isBuffer(in.operand(0)), in.op == opVariable && c.isBuffer(in.operand(1)):
		return
	case in.op == opMemoryModel:
		c.out.addExtension(addressExtension)
		operands = []uint32{addressingPhysical, in.operand(1)}
	case in.op == opEntryPoint && c.out.Version >= version14:
		_, start := in.text(2)
		variables := slices.DeleteFunc(operands[start:], c.isBuffer)
		operands = slices.Concat(operands[:start], variables, []uint32{c.table})
	case in.op == opTypePointer && in.operand(1) == classStorageBuffer:
		operands[1] = classPhysical
		c.alignment[in.operand(0)] = c.alignment[in.operand(2)]
	case in.op == opAccessChain, in.op == opInBoundsAccessChain:
		c.alignment[in.operand(1)] = c.alignment[in.operand(0)]
	case in.op == opLoad && len(operands) >= 3:
		operands = withAlignment(operands, 3, c.alignment[in.operand(2)])
	case in.op == opStore && len(operands) >= 2:
		operands = withAlignment(operands, 2, c.alignment[in.operand(0)])
	}
	c.out.add(in.op, operands...)
}

func (c *addressChange) noteType(in instruction) {
	id := in.operand(0)
	switch in.op {
	case opTypeInt, opTypeFloat:
		c.alignment[id] = in.operand(1) / 8
		if in.op == opTypeInt && in.operand(1) == 32 && in.operand(2) == 0 {
			c.word = id
		}
	case opTypeVector:
		c.alignment[id] = c.alignment[in.operand(1)]
		if c.word != 0 && in.operand(1) == c.word && in.operand(2) == 2 {
			c.pair = id
		}
	}
}

// withAlignment adds what an access by address must state. mask is the index of its optional mask.
func withAlignment(operands []uint32, mask int, alignment uint32) []uint32 {
	if alignment == 0 {
		return operands
	}
	if len(operands) == mask {
		operands = append(operands, 0)
	}
	if operands[mask]&accessAligned != 0 {
		return operands
	}
	operands[mask] |= accessAligned
	return slices.Insert(operands, mask+1, alignment)
}
