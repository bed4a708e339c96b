package probe

import (
	"errors"
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"
)

func notInToken(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}

// validateRequest quotes no value, as any may be a secret.
func (s *Spec) validateRequest() error {
	r := s.Request
	switch {
	case r == nil:
		return nil
	case s.Protocol != HTTP:
		return errors.New("only an HTTP probe has a method, a body or redirects")
	case strings.ContainsFunc(r.Method, notInToken):
		return errors.New("the method is not one word, such as GET or POST")
	case r.Body != "" && r.BodyFile != "":
		return errors.New("the request has both a body and a body file")
	case !slices.Contains([]Redirects{"", SameHost, AnyHost, NoRedirects}, r.Redirects):
		return fmt.Errorf("redirects %q is not sameHost, anyHost or none", r.Redirects)
	case r.OnlyHTTP1 && s.H2C:
		return errors.New("a probe cannot use both HTTP/1 only and cleartext HTTP/2")
	}
	return (&Spec{Protocol: HTTP, TLS: r.RedirectTLS}).validateTLS()
}

func (s *Spec) validateAuth() error {
	a := s.Auth
	switch {
	case a == nil:
		return nil
	case s.Protocol != HTTP:
		return errors.New("only an HTTP probe has credentials")
	case strings.TrimSpace(a.Scheme) == "":
		return errors.New("credentials need a scheme, such as Basic or Bearer")
	case a.User != "" && a.UserFile != "", a.Secret != "" && a.SecretFile != "":
		return errors.New("a credential has both a value and a file")
	}
	return nil
}

func (s *Spec) validateExpect() error {
	e := s.Expect
	switch {
	case e == nil:
		return nil
	case s.Protocol != HTTP:
		return errors.New("only an HTTP probe can expect a status or a body")
	case e.Encoding != "" && e.Encoding != "gzip" && e.Encoding != "deflate":
		return fmt.Errorf("encoding %q is not gzip or deflate", e.Encoding)
	case e.BodyLimit < 0:
		return errors.New("the body's limit is negative")
	case !e.WholeBody && (e.BodyLimit > 0 || e.Encoding != "" || len(e.NotBodies) > 0):
		return errors.New("a body's limit, its encoding and a pattern that must not match need the whole body")
	}
	for _, r := range e.Statuses {
		if r.Low < 100 || r.High > 599 || r.Low > r.High {
			return fmt.Errorf("statuses %d-%d are not a range within 100-599", r.Low, r.High)
		}
	}
	// Parsing finds all that compiling would, without expanding repeats.
	for _, pattern := range slices.Concat([]string{e.Body}, e.Bodies, e.NotBodies) {
		if _, err := syntax.Parse(pattern, syntax.Perl); err != nil {
			return fmt.Errorf("body pattern: %w", err)
		}
	}
	for _, h := range e.Headers {
		if h.Name == "" {
			return errors.New("an expected header needs a name")
		}
		if _, err := syntax.Parse(h.Pattern, syntax.Perl); err != nil {
			return fmt.Errorf("pattern of header %q: %w", h.Name, err)
		}
	}
	return nil
}
