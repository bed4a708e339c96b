package document

import (
	"bytes"
	"regexp"
	"unicode/utf8"
)

var (
	noBreak = []byte("\u00a0")
	// layout is a line's indentation and dashes, and then a key that a no-break space follows.
	layout    = regexp.MustCompile(`^[- \x{a0}]*((\w+|"\w+"):\x{a0})?`)
	blockHead = regexp.MustCompile(`^[|>][-+]?([1-9]?)`)
	wordsKey  = regexp.MustCompile(`^(command|args|exec):\s*(#|$)`)
)

// plainSpaces replaces the no-break spaces that text copied from a web page has
// in its indentation and after its keys. Those within values stay.
func plainSpaces(data []byte) []byte {
	if !bytes.Contains(data, noBreak) {
		return data
	}
	plain, s := make([]byte, 0, len(data)), spacing{}
	for line := range bytes.Lines(data) {
		plain = append(plain, s.repair(line)...)
	}
	return plain
}

// spacing follows the values that run over several lines, where what looks like layout is text.
type spacing struct {
	// open is the kind of such a value: a quotation mark, '|' for a block, 'a' for plain text, or 0.
	open byte
	// parent is the column of the value's key or dash, and indent that of a block's text, once known.
	parent, indent int
	// pasted tells that the value began on a line that needed repair, as its others then will.
	pasted bool
	// inWords tells that the last key was that of a command, whose items are never fields.
	inWords bool
	// brackets counts those that are open.
	brackets int
}

func (s *spacing) repair(line []byte) []byte {
	content := bytes.TrimLeft(line, " \u00a0")
	columns, spaces := utf8.RuneCount(line[:len(line)-len(content)]), len(line)-len(bytes.TrimLeft(line, " "))
	blank := len(bytes.TrimSpace(content)) == 0
	if startsWithWord(line, "---") {
		*s = spacing{}
	}
	switch s.open {
	case '|':
		if s.indent == 0 && (!blank || columns > spaces) && columns > s.parent {
			if s.indent = spaces; s.pasted || spaces <= s.parent {
				s.indent = columns
			}
		}
		if blank || s.indent > 0 && columns >= s.indent {
			return indented(line, min(s.indent, columns))
		}
	case '"', '\'':
		if s.pasted {
			line = indented(line, columns)
		}
		if end := closing(line, 0, s.open); end < len(line) {
			s.open = 0
			s.scan(line, end+1)
		}
		return line
	case 'a':
		if !s.pasted && (spaces > s.parent || blank && spaces == columns) {
			return line
		}
	}
	head := dashes(line)
	if isWord := s.inWords && bytes.LastIndexByte(head, '-') >= s.parent; !isWord && bytes.Contains(line, noBreak) {
		head = layout.Find(line)
	}
	if s.open, s.pasted = 0, bytes.Contains(head, noBreak); s.pasted {
		line = append(bytes.ReplaceAll(head, noBreak, []byte(" ")), line[len(head):]...)
	}
	start := len(dashes(line))
	if dash := bytes.LastIndexByte(line[:start], '-'); dash >= 0 {
		s.parent = dash
	}
	s.scan(line, start)
	return line
}

// scan notes the value, if any, that the rest of a line leaves open.
func (s *spacing) scan(line []byte, start int) {
	inPlain := false
	for i := start; i < len(line); i++ {
		switch c := line[i]; {
		case isSpace(c):
		case c == '#' && (i == 0 || isSpace(line[i-1])):
			return
		case c == ':' && (startsWithWord(line[i:], ":") || s.brackets > 0 && !inPlain):
			if inPlain = false; s.brackets == 0 {
				s.parent, s.inWords = start, wordsKey.Match(line[start:])
			}
		case (c == '[' || c == '{') && (!inPlain || s.brackets > 0):
			s.brackets, inPlain = s.brackets+1, false
		case (c == ']' || c == '}') && s.brackets > 0:
			s.brackets, inPlain = s.brackets-1, false
		case c == ',' && s.brackets > 0:
			inPlain = false
		case inPlain:
		case c == '"' || c == '\'':
			if i = closing(line, i+1, c); i >= len(line) {
				s.open = c
				return
			}
		case c == '&' || c == '!':
			for i+1 < len(line) && !isSpace(line[i+1]) {
				i++
			}
		case c == '|' || c == '>':
			s.open, s.indent = '|', 0
			if digit := blockHead.FindSubmatch(line[i:])[1]; len(digit) > 0 {
				s.indent = s.parent + int(digit[0]-'0')
			}
			return
		default:
			inPlain = true
		}
	}
	if inPlain && s.brackets == 0 && !startsWithWord(line, "---") && !startsWithWord(line[start:], "-") {
		s.open = 'a'
	}
}

// dashes gives a line's indentation and the dashes of its list items.
func dashes(line []byte) []byte {
	rest := bytes.TrimLeft(line, " ")
	for bytes.HasPrefix(rest, []byte("- ")) {
		rest = bytes.TrimLeft(rest[1:], " ")
	}
	return line[:len(line)-len(rest)]
}

// closing finds the mark that ends a quotation, or gives len(line) or more.
func closing(line []byte, i int, mark byte) int {
	for ; i < len(line) && line[i] != mark; i++ {
		if line[i] == '\\' && mark == '"' {
			i++
		}
	}
	return i
}

// indented makes spaces of a line's first columns.
func indented(line []byte, columns int) []byte {
	for range columns {
		_, size := utf8.DecodeRune(line)
		line = line[size:]
	}
	return append(bytes.Repeat([]byte(" "), columns), line...)
}
