package spirv

import "slices"

// This file has what the changes to a module share.

const (
	decorationBlock         = 2
	decorationBuiltIn       = 11
	decorationBinding       = 33
	decorationDescriptorSet = 34
	decorationOffset        = 35
)

func (m *Module) newID() uint32 {
	m.bound++
	return m.bound - 1
}

func (m *Module) add(op uint32, operands ...uint32) {
	m.instructions = append(m.instructions, newInstruction(op, operands...))
}

// addExtension puts it after the capabilities.
func (m *Module) addExtension(name string) {
	at := 0
	for at < len(m.instructions) && m.instructions[at].op == opCapability {
		at++
	}
	m.instructions = slices.Insert(m.instructions, at, newInstruction(opExtension, textOperands(name)...))
}

// decorateUniform makes a variable binding 0 of a descriptor set, and spaces the members of its struct evenly.
func (m *Module) decorateUniform(variable, structType, set uint32, members int, stride uint32) {
	m.add(opDecorate, structType, decorationBlock)
	for member := range uint32(members) {
		m.add(opMemberDecorate, structType, member, decorationOffset, stride*member)
	}
	m.add(opDecorate, variable, decorationDescriptorSet, set)
	m.add(opDecorate, variable, decorationBinding, 0)
}

// declareUniform declares a uniform buffer, and its struct with members of those types.
func (m *Module) declareUniform(variable, structType uint32, members []uint32) {
	pointerType := m.newID()
	m.add(opTypeStruct, append([]uint32{structType}, members...)...)
	m.add(opTypePointer, pointerType, classUniform, structType)
	m.add(opVariable, pointerType, variable, classUniform)
}
