package document

import (
	"bytes"
	"slices"
	"strings"
)

// The YAML library parses only whole documents, into trees some thirty times
// their size. So a document's main list is cut between items and parsed in
// pieces, and the rest of the document, its outline, is parsed with a stand-in
// for the list. This file only proposes cuts. The library still reads every
// byte, and a cut inside a quotation or bracket leaves a piece that it refuses.

const standIn = "nolinger-long-list"

// longList is a list that has been cut into pieces but not parsed.
type longList struct {
	parser *parser
	text   []byte
	offset int
	flow   bool
	// ends holds where each piece ends; in flow style, at a comma or the closing bracket.
	ends  []int
	count int
}

// listStarts guesses where a document's main list begins: at the root, or under "probes" or "items".
func listStarts(text []byte) []int {
	const maxGuesses = 4
	root := skipBlank(text, 0)
	if startsWithWord(text[root:], "---") {
		root = skipBlank(text, root+len("---"))
	}
	if startsList(text[root:]) {
		return []int{root}
	}
	var starts []int
	for _, key := range []string{"probes", "items"} {
		for pos, found := 0, 0; found < maxGuesses; {
			i := bytes.Index(text[pos:], []byte(key))
			if i < 0 {
				break
			}
			pos += i + len(key)
			// Only after a quoted key may the value touch the colon.
			rest := bytes.TrimLeft(text[pos:], `"' `)
			quoted := bytes.ContainsAny(text[pos:len(text)-len(rest)], `"'`)
			if startsWithWord(rest, ":") || quoted && bytes.HasPrefix(rest, []byte(":")) {
				if pos = skipBlank(text, len(text)-len(rest)+1); startsList(text[pos:]) {
					starts, found = append(starts, pos), found+1
				}
			}
		}
	}
	slices.Sort(starts)
	return starts[:min(len(starts), maxGuesses)]
}

func startsList(text []byte) bool {
	return startsWithWord(text, "-") || bytes.HasPrefix(text, []byte("["))
}

// skipBlank passes over white space and comments.
func skipBlank(text []byte, pos int) int {
	for pos < len(text) && (isSpace(text[pos]) || text[pos] == '#') {
		if text[pos] == '#' {
			pos = lineEnd(text, pos)
		} else {
			pos++
		}
	}
	return pos
}

func lineEnd(text []byte, pos int) int {
	if i := bytes.IndexByte(text[pos:], '\n'); i >= 0 {
		return pos + i
	}
	return len(text)
}

// parseOutline parses doc but for the list at start. It gives no node if that is not the main list.
func parseOutline(doc span, start, pieceSize int, p *parser) (*Node, error) {
	list, indent := &longList{parser: p, flow: doc.text[start] == '['}, 0
	if list.flow {
		list.cutFlow(doc.text[start:], pieceSize)
	} else {
		indent = start - bytes.LastIndexByte(doc.text[:start], '\n') - 1
		start -= indent
		list.cutBlock(doc.text[start:], indent, pieceSize)
	}
	list.offset = doc.offset + bytes.Count(doc.text[:start], newline)
	if len(doc.text)-len(list.text)+bytes.Count(list.text, newline) > maxText {
		return nil, errTooLong(doc)
	}
	filler := strings.Repeat(" ", indent+1) + "[" + standIn + "]" + strings.Repeat("\n", bytes.Count(list.text, newline))
	outline := slices.Concat(doc.text[:start], []byte(filler), doc.text[start+len(list.text):])
	root, err := p.parse(span{outline, doc.offset})
	// With an anchor defined twice, the order of parsing would matter.
	if err != nil || p.redefined || len(list.text) == 0 {
		return nil, err
	}
	for _, n := range []*Node{root, root.Get("probes"), root.Get("items")} {
		if len(n.items) == 1 && n.items[0].Text == standIn && n.items[0].Line == list.offset+1 {
			n.items, n.long = nil, list
			return root, nil
		}
	}
	return nil, nil
}

// cutBlock takes the lines that belong to a list whose dashes are at indent.
func (l *longList) cutBlock(text []byte, indent, pieceSize int) {
	pos, last := 0, 0
	for line := range bytes.Lines(text) {
		content := bytes.TrimLeft(line, " ")
		column := len(line) - len(content)
		if column <= indent && skipBlank(content, 0) < len(content) {
			if column < indent || !startsWithWord(content, "-") {
				break
			}
			if l.count++; pos-last >= pieceSize && l.count > 1 {
				l.ends, last = append(l.ends, pos), pos
			}
		}
		pos += len(line)
	}
	l.text, l.ends = text[:pos], append(l.ends, pos)
}

// cutFlow takes a list up to its closing bracket, or all of text if there is none.
func (l *longList) cutFlow(text []byte, pieceSize int) {
	depth, last := 0, 0
	inPlain := false // within an unquoted scalar, where a quotation mark is a mere character
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case isSpace(c):
		case c == '#' && (!inPlain || isSpace(text[i-1])):
			i = lineEnd(text, i)
		case (c == '"' || c == '\'') && !inPlain:
			i = quoteEnd(text, i)
		case (c == '&' || c == '!') && !inPlain:
			for i+1 < len(text) && !strings.ContainsRune(" \t\n,[]{}", rune(text[i+1])) {
				i++
			}
		case c == '[' || c == '{':
			depth, inPlain = depth+1, false
		case c == ']' || c == '}':
			if depth, inPlain = depth-1, false; depth == 0 {
				l.text, l.ends, l.count = text[:i+1], append(l.ends, i), l.count+1
				return
			}
		case c == ',':
			if inPlain = false; depth == 1 {
				l.count++
				if i-last >= pieceSize {
					l.ends, last = append(l.ends, i), i
				}
			}
		case c == ':' || c == '?':
			inPlain = inPlain && !startsWithWord(text[i:], ":")
		default:
			inPlain = true
		}
	}
	l.text, l.ends = text, append(l.ends, len(text))
}

func quoteEnd(text []byte, open int) int {
	i := open + 1
	for ; i < len(text) && text[i] != text[open]; i++ {
		if text[i] == '\\' && text[open] == '"' {
			i++
		}
	}
	return i
}

func (l *longList) each(visit func(*Node) error) error {
	start, offset := 0, l.offset
	for _, end := range l.ends {
		if end-start > maxText {
			return errTooLong(span{offset: offset})
		}
		piece, err := l.parser.parse(span{l.piece(start, end), offset})
		if err != nil {
			return err
		}
		if piece.Kind != List {
			return Errorf(offset+1, "expected a list, found %v", piece.Kind)
		}
		if err := piece.Each(visit); err != nil {
			return err
		}
		start, offset = end, offset+bytes.Count(l.text[start:end], newline)
	}
	return nil
}

// piece makes a whole list of the text between two cuts.
func (l *longList) piece(start, end int) []byte {
	if !l.flow {
		return l.text[start:end]
	}
	piece := slices.Concat([]byte("["), l.text[start+1:min(end+1, len(l.text))])
	if end < len(l.text) && l.text[end] == ',' {
		piece = append(piece, ']')
	}
	return piece
}
