package spirv

import "fmt"

// Capabilities returns the numbers of those that the code declares.
func (m *Module) Capabilities() []uint32 {
	var capabilities []uint32
	for in := range m.all(opCapability) {
		capabilities = append(capabilities, in.operand(0))
	}
	return capabilities
}

// Blocks returns the size of a workgroup for each kernel, by name. It is zero where the code does not fix it.
func (m *Module) Blocks() map[string][3]uint32 {
	const modelCompute, modeLocalSize = 5, 17
	byFunction := map[uint32][3]uint32{}
	for in := range m.all(opExecutionMode) {
		if in.operand(1) == modeLocalSize {
			byFunction[in.operand(0)] = [3]uint32{in.operand(2), in.operand(3), in.operand(4)}
		}
	}
	blocks := map[string][3]uint32{}
	for in := range m.all(opEntryPoint) {
		if name, _ := in.text(2); in.operand(0) == modelCompute {
			blocks[name] = byFunction[in.operand(1)]
		}
	}
	return blocks
}

// SharedMemory returns the bytes of all the variables that a workgroup shares, without any padding.
func (m *Module) SharedMemory() int64 {
	const most = 1 << 30 // No device has as much, and no product of it with a length overflows.
	values := map[uint32]int64{}
	sizes := map[uint32]int64{} // Of a pointer, the size of what it points to.
	var total int64
	for _, in := range m.instructions {
		var size int64
		switch in.op {
		case opConstant:
			values[in.operand(1)] = int64(in.operand(2))
		case opVariable:
			if in.operand(2) == classWorkgroup {
				total += sizes[in.operand(0)]
			}
		case opTypeBool:
			size = 4
		case opTypeInt, opTypeFloat:
			size = int64(in.operand(1) / 8)
		case opTypeVector:
			size = sizes[in.operand(1)] * int64(in.operand(2))
		case opTypeArray:
			size = sizes[in.operand(1)] * values[in.operand(2)]
		case opTypePointer:
			size = sizes[in.operand(2)]
		case opTypeStruct:
			for member := 1; member < len(in.operands); member++ {
				size += sizes[in.operands[member]]
			}
		}
		if size > 0 {
			sizes[in.operand(0)] = min(size, most)
		}
	}
	return total
}

// VersionText returns a version as people write it.
func VersionText(version uint32) string {
	return fmt.Sprintf("%d.%d", version>>16&0xff, version>>8&0xff)
}
