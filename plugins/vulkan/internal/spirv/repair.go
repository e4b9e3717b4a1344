package spirv

import "slices"

// Repair mends three ways in which the code of IREE's compiler breaks Vulkan's rules. The validation layers report them,
// and a strict device may refuse them. None changes what the code computes.
func (m *Module) Repair() {
	m.renameAddressExtension()
	if m.Version < version14 {
		m.trimInterfaces()
		m.dropWrapDecorations()
	}
}

// trimInterfaces leaves only inputs and outputs in the lists of the entry points.
func (m *Module) trimInterfaces() {
	allowed := map[uint32]bool{}
	for in := range m.all(opVariable) {
		allowed[in.operand(1)] = in.operand(2) == classInput || in.operand(2) == classOutput
	}
	for in := range m.all(opEntryPoint) {
		_, start := in.text(2)
		kept := slices.DeleteFunc(in.operands[start:], func(id uint32) bool { return !allowed[id] })
		in.operands = in.operands[:start+len(kept)]
	}
}

// dropWrapDecorations removes hints that Vulkan takes only from SPIR-V 1.4 on.
func (m *Module) dropWrapDecorations() {
	const noSignedWrap, noUnsignedWrap = 4469, 4470
	m.instructions = slices.DeleteFunc(m.instructions, func(in instruction) bool {
		isHint := in.op == opDecorate && (in.operand(1) == noSignedWrap || in.operand(1) == noUnsignedWrap)
		return isHint || in.declares("SPV_KHR_no_integer_wrap_decoration")
	})
}

// renameAddressExtension names the extension that Vulkan 1.2 took in, in place of its equal forerunner.
func (m *Module) renameAddressExtension() {
	for in := range m.all(opExtension) {
		if in.declares("SPV_EXT_physical_storage_buffer") {
			in.operands = textOperands(addressExtension)
		}
	}
}

func (in instruction) declares(extension string) bool {
	if in.op != opExtension {
		return false
	}
	name, _ := in.text(0)
	return name == extension
}
