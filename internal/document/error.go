package document

import (
	"errors"
	"fmt"
	"strings"
)

const maxMessage = 600

// Error is a fault at a line of a file. Line 0 is the file as a whole.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// Errorf makes an [Error]. A long message loses its middle, where the quoted input is.
func Errorf(line int, format string, args ...any) *Error {
	message := fmt.Sprintf(format, args...)
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage/2]+"…"+message[len(message)-maxMessage/2:], "")
	}
	return &Error{Line: line, Message: message}
}

// At places err at a line, unless it already has one.
func At(line int, err error) *Error {
	if located, ok := errors.AsType[*Error](err); ok {
		return located
	}
	return Errorf(line, "%v", err)
}
