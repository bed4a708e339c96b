package document

import (
	"strings"
	"testing"
)

func TestNoBreakSpacesAreRepairedOnlyInLayout(t *testing.T) {
	// A ~ is one that must stay, and a ^ one that must become a space.
	for _, text := range []string{
		"a:\n^^b:^c~d\n^^e:\n^^-^f:^g\n",
		"a: |\n  ~b\n  c:~d\n  - ~e\n\n  ~\nf:^g\n",
		"- a: >2-\n    ~b\n  c:^d\n",
		"a:\n^^b: |\n^^^^c\n^^^^~d\n^^e:^f\n",
		"- \"a:~b\"\n- 'it''s\n  ~c:~d'\n- e:^f\n",
		"a: it's\n  b:~c\n  ~d\ne:^f\n",
		"command:\n- a:~b\n- ~c\nprobes:\n- url:^d\n",
		"{\n^^\"a\":^\"b\",\n^^\"c\":^[1,\n^^2]}\n",
		"- name: a\n  url:^b\n",
	} {
		got := plainSpaces([]byte(strings.NewReplacer("~", "\u00a0", "^", "\u00a0").Replace(text)))
		if want := strings.NewReplacer("~", "\u00a0", "^", " ").Replace(text); string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
