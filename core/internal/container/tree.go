package container

// Key orders the nodes of a [Tree]: by Major, and then by Minor.
type Key struct{ Major, Minor uint64 }

func (k Key) less(other Key) bool {
	return k.Major < other.Major || k.Major == other.Major && k.Minor < other.Minor
}

// Node is an item's place in one [Tree].
type Node[T any] struct {
	Value T

	key                 Key
	parent, left, right *Node[T]
	priority            uint32
	linked              bool
}

// Linked reports whether n is in a tree.
func (n *Node[T]) Linked() bool { return n.linked }

// Key returns what n was inserted under.
func (n *Node[T]) Key() Key { return n.key }

// Next returns the node after n, or nil.
func (n *Node[T]) Next() *Node[T] {
	if n.right != nil {
		return n.right.leftmost()
	}
	for n.parent != nil && n.parent.right == n {
		n = n.parent
	}
	return n.parent
}

// Previous returns the node before n, or nil.
func (n *Node[T]) Previous() *Node[T] {
	if n.left != nil {
		return n.left.rightmost()
	}
	for n.parent != nil && n.parent.left == n {
		n = n.parent
	}
	return n.parent
}

func (n *Node[T]) leftmost() *Node[T] {
	for n != nil && n.left != nil {
		n = n.left
	}
	return n
}

func (n *Node[T]) rightmost() *Node[T] {
	for n != nil && n.right != nil {
		n = n.right
	}
	return n
}

// Tree keeps nodes in the order of their keys, and equal keys in the order of insertion. The zero value is empty.
//
// It is a treap: every operation takes logarithmic time, whatever the order of the keys.
type Tree[T any] struct {
	root *Node[T]
	// random is the state of a linear congruential generator, whose high bits are the priorities.
	random uint64
}

// Empty reports whether the tree has no node.
func (t *Tree[T]) Empty() bool { return t.root == nil }

// First returns the node with the least key, or nil.
func (t *Tree[T]) First() *Node[T] { return t.root.leftmost() }

// Last returns the node with the greatest key, or nil.
func (t *Tree[T]) Last() *Node[T] { return t.root.rightmost() }

// Ceiling returns the first node whose key is at least key, or nil.
func (t *Tree[T]) Ceiling(key Key) *Node[T] {
	var found *Node[T]
	for n := t.root; n != nil; {
		if n.key.less(key) {
			n = n.right
		} else {
			found = n
			n = n.left
		}
	}
	return found
}

// Insert adds value, in a node that is in no tree.
func (t *Tree[T]) Insert(n *Node[T], key Key, value T) {
	t.random = t.random*6364136223846793005 + 1442695040888963407
	n.Value = value
	n.key = key
	n.priority = uint32(t.random >> 32)
	n.linked = true
	place := &t.root
	for *place != nil {
		n.parent = *place
		if key.less(n.parent.key) {
			place = &n.parent.left
		} else {
			place = &n.parent.right
		}
	}
	*place = n
	for n.parent != nil && n.priority > n.parent.priority {
		t.rotateUp(n)
	}
}

// Remove takes out a node of t, which keeps its Value. It does nothing to one that is in no tree.
func (t *Tree[T]) Remove(n *Node[T]) {
	if !n.linked {
		return
	}
	for n.left != nil && n.right != nil {
		if n.left.priority > n.right.priority {
			t.rotateUp(n.left)
		} else {
			t.rotateUp(n.right)
		}
	}
	child := n.left
	if child == nil {
		child = n.right
	}
	t.replace(n, child)
	n.parent, n.left, n.right = nil, nil, nil
	n.linked = false
}

// replace puts n, which may be nil, where old hangs.
func (t *Tree[T]) replace(old, n *Node[T]) {
	switch {
	case old.parent == nil:
		t.root = n
	case old.parent.left == old:
		old.parent.left = n
	default:
		old.parent.right = n
	}
	if n != nil {
		n.parent = old.parent
	}
}

// rotateUp makes n the parent of its parent, and keeps the order.
func (t *Tree[T]) rotateUp(n *Node[T]) {
	parent := n.parent
	var moved *Node[T]
	if parent.left == n {
		moved = n.right
		parent.left = moved
		n.right = parent
	} else {
		moved = n.left
		parent.right = moved
		n.left = parent
	}
	if moved != nil {
		moved.parent = parent
	}
	t.replace(parent, n)
	parent.parent = n
}
