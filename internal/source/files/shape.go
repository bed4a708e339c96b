package files

import (
	"errors"
	"slices"
	"strings"

	"github.com/nolinger/nolinger/internal/document"
)

// sampled is how many items of a list are looked at to tell what it lists.
const sampled = 20

var errEnough = errors.New("enough")

func anyItem(list *document.Node, test func(*document.Node) bool) (found bool) {
	seen := 0
	// An item that cannot be parsed tells nothing.
	_ = list.Each(func(item *document.Node) error {
		seen++
		if found = test(item); found || seen == sampled {
			return errEnough
		}
		return nil
	})
	return found
}

func firstItem(list *document.Node) *document.Node {
	first := &document.Node{}
	anyItem(list, func(item *document.Node) bool { first = item; return true })
	return first
}

func anyField(n *document.Node, test func(document.Field) bool) bool {
	return slices.ContainsFunc(n.Fields, test)
}

func hasAny(n *document.Node, keys ...string) bool { return slices.ContainsFunc(keys, n.Has) }

// hasOnly reports whether n has fields, and none but keys.
func hasOnly(n *document.Node, keys ...string) bool {
	return len(n.Fields) > 0 && !anyField(n, func(f document.Field) bool { return !slices.Contains(keys, f.Key) })
}

func hasPrefixedKey(n *document.Node, prefix string) bool {
	return anyField(n, func(f document.Field) bool { return strings.HasPrefix(f.Key, prefix) })
}

func anyValueHas(n *document.Node, keys ...string) bool {
	return anyField(n, func(f document.Field) bool { return hasAny(f.Value, keys...) })
}

func hasDirective(n *document.Node) bool {
	return n.Has("$patch") || anyField(n, func(f document.Field) bool { return hasDirective(f.Value) }) || anyItem(n, hasDirective)
}
