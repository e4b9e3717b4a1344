package container

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

type entry struct {
	key  Key
	item int
}

func compareKeys(a, b Key) int {
	return cmp.Or(cmp.Compare(a.Major, b.Major), cmp.Compare(a.Minor, b.Minor))
}

func walk(from *Node[int], step func(*Node[int]) *Node[int]) []entry {
	var entries []entry
	for n := from; n != nil; n = step(n) {
		entries = append(entries, entry{n.Key(), n.Value})
	}
	return entries
}

func TestTreeAgreesWithSortedSlice(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	randomKey := func() Key { return Key{random.Uint64N(8), random.Uint64N(3)} } // Few, so that many are equal.
	var nodes [64]Node[int]
	var tree Tree[int]
	var model []entry
	for step := range 5000 {
		item := random.IntN(len(nodes))
		isItem := func(e entry) bool { return e.item == item }
		if slices.ContainsFunc(model, isItem) || random.IntN(4) == 0 {
			tree.Remove(&nodes[item]) // It may be in no tree.
			model = slices.DeleteFunc(model, isItem)
		} else {
			key := randomKey()
			tree.Insert(&nodes[item], key, item)
			model = append(model, entry{key, item})
			slices.SortStableFunc(model, func(a, b entry) int { return compareKeys(a.key, b.key) })
		}

		forward := walk(tree.First(), (*Node[int]).Next)
		backward := walk(tree.Last(), (*Node[int]).Previous)
		slices.Reverse(backward)
		if !slices.Equal(forward, model) || !slices.Equal(backward, model) {
			t.Fatalf("step %d: the tree is %v forward and %v backward, want %v", step, forward, backward, model)
		}
		if tree.Empty() != (len(model) == 0) || nodes[item].Linked() != slices.ContainsFunc(model, isItem) {
			t.Fatalf("step %d: Empty is %v and Linked of %d is %v, with %v", step, tree.Empty(), item, nodes[item].Linked(), model)
		}
		bound := randomKey()
		first, _ := slices.BinarySearchFunc(model, bound, func(e entry, key Key) int { return compareKeys(e.key, key) })
		if got := walk(tree.Ceiling(bound), (*Node[int]).Next); !slices.Equal(got, model[first:]) {
			t.Fatalf("step %d: from the ceiling of %v the tree is %v, want %v", step, bound, got, model[first:])
		}
	}
}

func depth(n *Node[int]) int {
	if n == nil {
		return 0
	}
	return 1 + max(depth(n.left), depth(n.right))
}

func TestTreeDepthStaysLogarithmic(t *testing.T) {
	const (
		bits  = 14
		count = 1 << bits
		// A random tree's depth tends to three times the binary logarithm of its size.
		deepest = 3 * bits
	)
	for name, keyOf := range map[string]func(i uint64) Key{
		"rising":  func(i uint64) Key { return Key{Major: i} },
		"falling": func(i uint64) Key { return Key{Major: 2*count - i} },
		"equal":   func(uint64) Key { return Key{} },
	} {
		nodes := make([]Node[int], count)
		var tree Tree[int]
		for i := range uint64(count) {
			tree.Insert(&nodes[i], keyOf(i), 0)
		}
		if got := depth(tree.root); got > deepest {
			t.Errorf("%s keys give a depth of %d", name, got)
		}
		for i := uint64(0); i < count; i += 2 {
			tree.Remove(&nodes[i])
			tree.Insert(&nodes[i], keyOf(count+i), 0)
		}
		if got := depth(tree.root); got > deepest {
			t.Errorf("%s keys give a depth of %d once half are replaced", name, got)
		}
	}
}
