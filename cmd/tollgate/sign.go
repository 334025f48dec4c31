package main

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"tollgate/internal/sign"
)

const maxSignedBody = 16 << 20

type signCommand struct {
	deployment
	output
	requestArgs
	BodyFile       *os.File `placeholder:"FILE" help:"Take the body from this file, byte for byte; - is the standard input."`
	User           string   `help:"The call's user: X-User, or the one that its token names."`
	IdempotencyKey string   `placeholder:"KEY" help:"The call's Idempotency-Key, if it has one."`
	Timestamp      string   `placeholder:"MS" help:"X-Timestamp, in Unix milliseconds (default: now)."`
	Nonce          string   `help:"X-Nonce (default: a new one)."`
	KeyID          string   `placeholder:"ID" help:"Which of the config's keys signs (default: the first merchant's)."`
	Signature      string   `help:"The caller's X-Signature. Exits 1 unless it is the right one."`
}

// Help is kong's hook for the longer text.
func (*signCommand) Help() string {
	return "It sends nothing. The secret comes from the config, or from TOLLGATE_KEY_ID and TOLLGATE_SECRET, and is never printed."
}

// A signing is a request's text and headers, and what is made of a signature that was given.
type signing struct {
	Text    string            `json:"text,omitempty"`        // Unless it is not UTF-8;
	Base64  []byte            `json:"text_base64,omitempty"` // then this.
	SHA256  string            `json:"text_sha256"`
	Headers map[string]string `json:"headers"`
	Matches *bool             `json:"matches,omitzero"`
	Mistake string            `json:"mistake,omitempty"`
}

// The lines of the text, in order.
const (
	lineMethod = iota
	lineTarget
	lineTimestamp
	lineNonce
	lineUser
	lineKey
	lineBody
)

var lineNames = [...]string{"method", "target", "timestamp", "nonce", "user", "idempotency key", "body"}

func (c *signCommand) Run() error {
	keyID, secret, err := c.key()
	if err != nil {
		return err
	}
	lines, err := c.lines()
	if err != nil {
		return exitUsage.because(err)
	}
	text := strings.Join(lines, "\n")
	key, parts := sign.NewKey(secret), mapped(lines, func(line string) []byte { return []byte(line) })
	signed := &sign.Text{
		Method: parts[lineMethod], Target: parts[lineTarget], Timestamp: parts[lineTimestamp], Nonce: parts[lineNonce],
		User: parts[lineUser], IdempotencyKey: parts[lineKey], Body: parts[lineBody],
	}
	headers := slices.DeleteFunc([][2]string{
		{sign.HeaderKeyID, keyID}, {sign.HeaderTimestamp, lines[lineTimestamp]}, {sign.HeaderNonce, lines[lineNonce]}, {sign.HeaderUser, c.User},
		{sign.HeaderIdempotencyKey, c.IdempotencyKey}, {sign.HeaderSignature, string(key.AppendSignature(nil, signed))},
	}, func(header [2]string) bool { return header[1] == "" })

	result := signing{Text: text, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(text))), Headers: map[string]string{}}
	if strings.ToValidUTF8(text, "") != text {
		result.Text, result.Base64 = "", []byte(text)
	}
	for _, header := range headers {
		result.Headers[header[0]] = header[1]
	}
	if c.Signature != "" {
		if result.Matches = new(key.Verify(signed, []byte(c.Signature))); !*result.Matches {
			result.Mistake = findMistake(secret, lines, c.Signature)
		}
	}
	return c.show(result, func(s *screen) {
		s.say(`The text to sign. \n is a line feed, \\ a backslash, and ␣ a space that is easy to miss. Nothing follows the body.`)
		card := make(row, len(lines))
		for i, line := range strings.SplitAfterN(strings.ReplaceAll(text, `\`, `\\`), "\n", len(lines)) {
			card[i] = field{lineNames[i], cmp.Or(line, "(nothing)")}
		}
		s.card(card)
		s.sayf("It takes %d bytes, and its SHA-256 is %s.", len(text), result.SHA256)
		s.say(mapped(headers, func(header [2]string) string { return header[0] + ": " + header[1] })...)
		if result.Mistake != "" {
			s.failure = errors.New("the signature does not match: " + result.Mistake)
		} else if result.Matches != nil {
			s.say("The signature matches.")
		}
	})
}

func (c *signCommand) key() (id, secret string, err error) {
	credentials, config, err := c.credentials(keyIDVariable)
	switch {
	case err != nil:
		return "", "", err
	case c.KeyID != "" && config != nil:
		for _, merchant := range config.Merchants {
			for _, key := range merchant.Keys {
				if key.ID == c.KeyID {
					return key.ID, string(key.Secret), nil
				}
			}
		}
		return "", "", exitNotFound.errorf("no merchant in the config has the key %q, which alone would get the caller invalid_signature", c.KeyID)
	case c.KeyID != "" && c.KeyID != credentials.KeyID:
		return "", "", exitUsage.errorf("%s names another key than --key-id; change it, or give --config", keyIDVariable)
	case credentials.Secret == "":
		return "", "", exitUsage.errorf("there is no key to sign with; list one under merchants, or set %s and TOLLGATE_SECRET", keyIDVariable)
	default:
		return credentials.KeyID, credentials.Secret, nil
	}
}

func (c *signCommand) lines() ([]string, error) {
	lines := []string{
		strings.ToUpper(c.Method), c.Path, cmp.Or(c.Timestamp, strconv.FormatInt(time.Now().UnixMilli(), 10)), cmp.Or(c.Nonce, rand.Text()), c.User, c.IdempotencyKey,
	}
	switch {
	case c.Signature != "" && (c.Timestamp == "" || c.Nonce == ""):
		return nil, errors.New("to check a signature, give the --timestamp and --nonce that were sent with it")
	case c.Timestamp != "" && (len(c.Timestamp) != 13 || strings.Trim(c.Timestamp, "0123456789") != ""):
		return nil, errors.New("the timestamp must be in Unix milliseconds, which have 13 digits; the gateway refuses any other")
	case strings.ContainsAny(strings.Join(lines, ""), "\r\n"):
		return nil, errors.New("only the body may hold a line end")
	case c.BodyFile == nil:
		return append(lines, c.Body), nil
	case c.Body != "":
		return nil, errors.New("give the body or --body-file, and not both")
	}
	body, err := io.ReadAll(io.LimitReader(c.BodyFile, maxSignedBody+1))
	if len(body) > maxSignedBody {
		err = fmt.Errorf("the body is over %d MiB", maxSignedBody>>20)
	}
	return append(lines, string(body)), err
}

// findMistake makes the usual ones, to see whether any gives the caller's signature.
func findMistake(secret string, lines []string, signature string) string {
	with := func(line int, value string) string {
		return strings.Join(slices.Replace(slices.Clone(lines), line, line+1, value), "\n")
	}
	text, body := strings.Join(lines, "\n"), lines[lineBody]
	path, _, _ := strings.Cut(lines[lineTarget], "?")
	compact := jsontext.Value(body).Clone()
	_ = compact.Compact() // What is not JSON stays as it is.

	claimed, err := hex.DecodeString(signature)
	if err != nil || len(claimed) != sha256.Size {
		if decoded, _ := base64.StdEncoding.DecodeString(signature); len(decoded) == sha256.Size {
			return "it is in base64, and must be in hex"
		}
		return "it must be 64 hex digits, with nothing before or after them"
	}
	for _, try := range []struct{ secret, text, mistake string }{
		{secret, text + "\n", "the signed text has a line feed after the body"},
		{secret, strings.TrimSuffix(text, "\n"), "the signed text lacks its last line feed"},
		{secret, strings.Join(lines, "\r\n"), `its lines were joined with \r\n, and not with \n`},
		{secret, strings.Join(lines, `\n`), "its lines were joined with a backslash and an n, and not with a line feed"},
		{secret, strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return line == "" }), "\n"), "the empty lines were left out"},
		{secret, with(lineMethod, strings.ToLower(lines[lineMethod])), "the method was signed in lower case"},
		{secret, with(lineTarget, path), "the target was signed without its query"},
		{secret, with(lineTimestamp, lines[lineTimestamp][:10]), "the timestamp was signed in seconds"},
		{secret, with(lineUser, ""), "the user was not signed; it must be, even if a token names it"},
		{secret, with(lineKey, ""), "the idempotency key was not signed"},
		{secret, with(lineBody, ""), "the body was not signed"},
		{secret, with(lineBody, string(compact)), "the body was signed without its spaces; sign the very bytes that are sent"},
		{secret, with(lineBody, fmt.Sprintf("%x", sha256.Sum256([]byte(body)))), "the body's hash was signed in place of the body"},
		{secret + "\n", text, "the secret has a line feed at its end"},
	} {
		mac := hmac.New(sha256.New, []byte(try.secret))
		if mac.Write([]byte(try.text)); bytes.Equal(mac.Sum(nil), claimed) {
			return try.mistake
		}
	}
	return "no usual mistake gives it. If the SHA-256 of the caller's text is the one shown, the caller has another secret; if not, compare the texts"
}
