package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// endOfText separates documents. It is one token, whatever the merges say.
const endOfText = "<|endoftext|>"

// space is all of Unicode's white space. Go's \s has only ASCII's.
const space = `\t-\r\x{85}\p{Z}`

// firstWord is GPT-2's pattern, less a lookahead that Go lacks and splitWords makes up for.
var firstWord = regexp.MustCompile(
	`^(?:'s|'t|'re|'ve|'m|'ll|'d| ?\pL+| ?\pN+| ?[^` + space + `\pL\pN]+|[` + space + `]+)`)

// A tokenizer is GPT-2's byte-level byte-pair encoding. A piece is a token's bytes, which need not be whole characters.
type tokenizer struct {
	tokens map[string]int64
	pieces map[int64]string
	ranks  map[pair]int // The pair with the lowest rank is merged first.
}

type pair struct{ left, right string }

// loadTokenizer reads a folder's vocab.json and merges.txt.
func loadTokenizer(folder string) (*tokenizer, error) {
	t := &tokenizer{tokens: map[string]int64{}, pieces: map[int64]string{}, ranks: map[pair]int{}}
	if err := t.readVocabulary(filepath.Join(folder, "vocab.json")); err != nil {
		return nil, err
	}
	if err := t.readMerges(filepath.Join(folder, "merges.txt")); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *tokenizer) readVocabulary(path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var vocabulary map[string]int64
	if err := json.Unmarshal(content, &vocabulary); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for spelling, token := range vocabulary {
		piece := unescape(spelling)
		t.tokens[piece] = token
		t.pieces[token] = piece
	}
	return nil
}

func (t *tokenizer) readMerges(path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for index, line := range strings.Split(string(content), "\n") {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(line, "#version:") {
			continue
		}
		if len(fields) != 2 {
			return fmt.Errorf("%s:%d: %q is not a pair", path, index+1, line)
		}
		t.ranks[pair{unescape(fields[0]), unescape(fields[1])}] = index
	}
	return nil
}

// unprintable lists the bytes that the two files write as U+0100, U+0101 and so on. Any other is its Latin-1 character.
var unprintable = func() (values []byte) {
	for value := range rune(256) {
		if value == ' ' || !unicode.IsPrint(value) {
			values = append(values, byte(value))
		}
	}
	return values
}()

// unescape returns the bytes that a spelling in the files stands for.
func unescape(spelling string) string {
	var piece []byte
	for _, letter := range spelling {
		if index := int(letter) - 256; index >= 0 && index < len(unprintable) {
			piece = append(piece, unprintable[index])
		} else {
			piece = append(piece, byte(letter))
		}
	}
	return string(piece)
}

func (t *tokenizer) encode(text string) ([]int64, error) {
	var pieces []string
	for index, document := range strings.Split(text, endOfText) {
		if index > 0 {
			pieces = append(pieces, endOfText)
		}
		for _, word := range splitWords(document) {
			pieces = append(pieces, t.merge(word)...)
		}
	}
	var tokens []int64
	for _, piece := range pieces {
		token, ok := t.tokens[piece]
		if !ok {
			return nil, fmt.Errorf("the vocabulary has no token for %q", piece)
		}
		tokens = append(tokens, token)
	}
	return tokens, nil
}

// splitWords cuts a text at the places that no token crosses.
func splitWords(text string) []string {
	var words []string
	for text != "" {
		word := firstWord.FindString(text)
		last, size := utf8.DecodeLastRuneInString(word)
		if unicode.IsSpace(last) && len(word) > size && len(word) < len(text) {
			word = word[:len(word)-size] // The last of several spaces may begin the next word.
		}
		words = append(words, word)
		text = text[len(word):]
	}
	return words
}

// merge starts from a word's bytes, and joins neighbours for as long as some pair has a rank.
func (t *tokenizer) merge(word string) []string {
	var pieces []string
	for index := range len(word) {
		pieces = append(pieces, word[index:index+1])
	}
	for {
		best, bestRank := -1, 0
		for index := range len(pieces) - 1 {
			rank, ok := t.ranks[pair{pieces[index], pieces[index+1]}]
			if ok && (best < 0 || rank < bestRank) {
				best, bestRank = index, rank
			}
		}
		if best < 0 {
			return pieces
		}
		pieces = slices.Replace(pieces, best, best+2, pieces[best]+pieces[best+1])
	}
}
