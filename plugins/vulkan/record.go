package vulkan

import (
	"fmt"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

const (
	deviceStages = vk.StageCompute | vk.StageTransfer
	deviceWrites = vk.AccessShaderWrite | vk.AccessTransferWrite
	deviceAccess = deviceWrites | vk.AccessShaderRead | vk.AccessUniformRead | vk.AccessTransferRead
)

// inBatch reports whether the device can run a command by itself. Any other needs the host, and an empty stream.
func (d *device) inBatch(command hal.Command) bool {
	switch c := command.(type) {
	case *hal.Fill:
		return d.locate(&c.Target).buffer != nil
	case *hal.Copy:
		hasSource := c.Source.Length <= scratchPage || d.locate(&c.Source).buffer != nil
		return hasSource && d.locate(&c.Target).buffer != nil
	}
	return true
}

// appendKey adds what may differ from one submission of a command to the next.
func (d *device) appendKey(key []uint64, command hal.Command) []uint64 {
	switch c := command.(type) {
	case *hal.Fill:
		return d.appendRange(key, &c.Target)
	case *hal.Copy:
		return d.appendRange(d.appendRange(key, &c.Source), &c.Target)
	case *hal.Dispatch:
		for i := range c.Bindings {
			key = d.appendRange(key, &c.Bindings[i])
		}
		return append(key, uint64(c.Grid[0]), uint64(c.Grid[1]), uint64(c.Grid[2]))
	}
	return append(key, 0)
}

func (d *device) appendRange(key []uint64, r *hal.Range) []uint64 {
	place := d.locate(r)
	var serial uint64
	if place.buffer != nil {
		serial = place.buffer.serial
	}
	return append(key, serial, uint64(place.offset), uint64(place.length))
}

// record fills the batch with commands[start:end]. They come after all earlier work on the queue, and the host can read
// their results.
func (b *batch) record(commands []hal.Command, start, end int) error {
	d := b.device
	if err := b.reset(d.countDescriptors(commands[start:end])); err != nil {
		return err
	}
	if err := d.vk.BeginCommandBuffer.Do(b.commands, &vk.CommandBufferBeginInfo{Header: vk.Of(vk.TypeCommandBufferBeginInfo)}); err != nil {
		return err
	}
	needsBarrier := true
	for i := start; i < end; i++ {
		if isBarrier(commands[i]) {
			needsBarrier = true
			continue
		}
		if needsBarrier {
			b.barrier(deviceStages, deviceAccess)
			needsBarrier = false
		}
		if err := b.recordCommand(i, commands[i]); err != nil {
			return &hal.CommandError{Command: i, Err: err}
		}
	}
	b.barrier(vk.StageHost, vk.AccessHostRead|vk.AccessHostWrite)
	return d.vk.EndCommandBuffer.Do(b.commands)
}

func isBarrier(command hal.Command) bool {
	_, is := command.(*hal.Barrier)
	return is
}

func (b *batch) barrier(stages, access uint32) {
	barrier := vk.MemoryBarrier{Header: vk.Of(vk.TypeMemoryBarrier), SrcAccessMask: deviceWrites, DstAccessMask: access}
	b.device.vk.CmdPipelineBarrier.Call(b.commands, deviceStages, stages, 0, 1, &barrier, 0, nil, 0, nil)
}

func (b *batch) recordCommand(index int, command hal.Command) error {
	switch c := command.(type) {
	case *hal.Dispatch:
		b.dispatches++
		b.lastDispatch = index
		return b.recordDispatch(c)
	case *hal.Fill:
		return b.recordFill(c)
	case *hal.Copy:
		return b.recordCopy(index, c)
	}
	return hal.Errorf(hal.Unimplemented, "the command %T is not supported", command)
}

func (b *batch) recordCopy(index int, c *hal.Copy) (err error) {
	source := b.device.locate(&c.Source)
	if source.buffer == nil {
		source, err = b.scratch.take(source.length, 4)
		if err != nil {
			return fmt.Errorf("copying %s: %w", bytesText(c.Source.Length), err)
		}
		b.uploads = append(b.uploads, upload{index, source})
	}
	b.copy(b.device.locate(&c.Target), source)
	return nil
}

func (b *batch) copy(target, source span) {
	if source.length == 0 {
		return
	}
	region := vk.BufferCopy{SrcOffset: uint64(source.offset), DstOffset: uint64(target.offset), Size: uint64(source.length)}
	b.device.vk.CmdCopyBuffer.Call(b.commands, source.buffer.handle, target.buffer.handle, 1, &region)
}

// recordFill fills whole words, which is all that Vulkan can, and copies the bytes before and after them.
func (b *batch) recordFill(c *hal.Fill) error {
	target := b.device.locate(&c.Target)
	word := c.Pattern
	switch c.PatternSize {
	case 1:
		word = (word & 0xff) * 0x01010101
	case 2:
		word = (word & 0xffff) * 0x00010001
	}
	end := target.offset + target.length
	wordsStart := min(roundUp(target.offset, 4), end)
	wordsEnd := max(end&^3, wordsStart)
	if wordsStart < wordsEnd {
		b.device.vk.CmdFillBuffer.Call(b.commands, target.buffer.handle, wordsStart, wordsEnd-wordsStart, word)
	}
	if wordsEnd-wordsStart == target.length {
		return nil
	}
	// Each edge starts at a multiple of the pattern's size, so it starts as the word does.
	pattern, err := b.scratch.put(word, 4)
	if err != nil {
		return fmt.Errorf("filling %s: %w", bytesText(target.length), err)
	}
	for _, edge := range []span{{target.buffer, target.offset, wordsStart - target.offset}, {target.buffer, wordsEnd, end - wordsEnd}} {
		pattern.length = edge.length
		b.copy(edge, pattern)
	}
	return nil
}
