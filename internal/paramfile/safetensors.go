package paramfile

import (
	"bytes"
	"encoding/json"
)

// A .safetensors file is a 64-bit length, a JSON object of that length, and the data.
const safetensorsPrefix = 8

// safetensorsPadding is what writers put around the JSON to align the data.
const safetensorsPadding = "\x00 \t\r\n"

// isSafetensors goes by the brace that the format requires, after a length that no text could spell.
func isSafetensors(head []byte) bool {
	if len(head) <= safetensorsPrefix {
		return false
	}
	length := uint64At(head, 0)
	if length == 0 || length>>40 != 0 {
		return false
	}
	text := bytes.TrimLeft(head[safetensorsPrefix:], safetensorsPadding)
	return len(text) == 0 || text[0] == '{'
}

func (f *file) indexSafetensors() error {
	prefix, err := f.read("the header's length", span{0, safetensorsPrefix})
	if err != nil {
		return err
	}
	header, err := f.read("the .safetensors header", span{safetensorsPrefix, uint64At(prefix, 0)})
	if err != nil {
		return err
	}
	text := bytes.Trim(header, safetensorsPadding)
	if !json.Valid(text) {
		return damaged("the file is damaged: its .safetensors header is not JSON: %w", json.Unmarshal(text, &struct{}{}))
	}
	if text[0] != '{' {
		return damaged("the file is damaged: its .safetensors header is not a JSON object")
	}
	// Tokens keep the order of the file and bound the memory, which a map would not.
	decoder := json.NewDecoder(bytes.NewReader(text))
	_, _ = decoder.Token() // The opening brace of JSON that is known to be valid.
	for decoder.More() {
		token, _ := decoder.Token()
		key, _ := token.(string)
		if err := f.addSafetensor(decoder, key, safetensorsPrefix+uint64(len(header))); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) addSafetensor(decoder *json.Decoder, key string, base uint64) error {
	if err := checkKeyLength(uint64(len(key))); err != nil {
		return err
	}
	if key == "__metadata__" {
		if err := decoder.Decode(&struct{}{}); err != nil {
			return damaged("the file is damaged: its __metadata__ is not an object")
		}
		return nil
	}
	if err := f.expect(1); err != nil {
		return err
	}
	var tensor struct {
		Offsets [3]*uint64 `json:"data_offsets"` // One more than is valid, to notice a longer list.
	}
	err := decoder.Decode(&tensor)
	begin, end, extra := tensor.Offsets[0], tensor.Offsets[1], tensor.Offsets[2]
	isPair := begin != nil && end != nil && extra == nil
	if err != nil || !isPair || *begin > *end {
		return damaged("the file is damaged: the data_offsets of parameter %q are not a start and an end", key)
	}
	return f.addData(key, base, span{*begin, *end - *begin})
}
