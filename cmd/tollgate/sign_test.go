package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

func macOf(secret, text string) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func TestTheGatewayAcceptsWhatSignPrints(t *testing.T) {
	t.Parallel()
	s, _ := upSite(t)
	body := "{\"order_no\": \"a\\\\b\",\r\n\"amount\":1000,\"currency\":\"USD\",\"method\":\"card\"}\n"
	write(t, s.path("body.json"), body)
	line := []string{"sign", "post", "/v1/payments", "--body-file", "body.json", "--user", "zoë", "--idempotency-key", "k"}
	printed := s.run(0, line...)
	contains(t, printed, `POST\n`, `zoë\n`, `{"order_no": "a\\\\b",\r\n"amount"`, `"card"}\n`+"\n")
	request := must(http.NewRequest(http.MethodPost, "http://gateway/v1/payments", strings.NewReader(body)))
	for _, header := range regexp.MustCompile(`(?m)^([\w-]+): (.*)$`).FindAllStringSubmatch(printed, -1) {
		request.Header.Set(header[1], header[2])
	}
	equal(t, "the printed headers", summary(fetch(request, s.http)), "201 succeeded")

	line = append(line, "--timestamp", request.Header.Get("X-Timestamp"), "--nonce", request.Header.Get("X-Nonce"))
	asScript := s.run(0, append(line, "--json", "--signature", request.Header.Get("X-Signature"))...)
	result := parse[signing](t, asScript)
	equal(t, "the printed text's HMAC", hex.EncodeToString(macOf(secret("shop"), result.Text)), request.Header.Get("X-Signature"))
	equal(t, "it matches", *result.Matches, true)
	refusal := s.run(1, append(line, "--key-id", "other", "--signature", request.Header.Get("X-Signature"))...)
	contains(t, refusal, "does not match", "another secret")
	equal(t, "a secret is printed", strings.Contains(printed+asScript+refusal, stem), false)
	contains(t, s.run(2, "sign", "GET", "/", "--timestamp", "1798893665"), "milliseconds")
}

func TestSignFindsTheUsualMistakes(t *testing.T) {
	const head = "POST\n/a?b\n1798893665000\nn\n"
	lines := strings.Split(head+"ann\n\n{ }", "\n")
	for text, want := range map[string]string{
		head + "ann\n\n{ }\n": "line feed after the body", head + "ann\n{ }": "empty lines", head + "\n\n{ }": "user was not signed",
		head + "ann\n\n{}": "without its spaces", "POST\n/a\n1798893665000\nn\nann\n\n{ }": "without its query",
		strings.Join(lines, "\r\n"): `\r\n`, "anything else": "no usual mistake",
	} {
		contains(t, findMistake("s", lines, hex.EncodeToString(macOf("s", text))), want)
	}
	contains(t, findMistake("s", lines, base64.StdEncoding.EncodeToString(macOf("s", strings.Join(lines, "\n")))), "base64")
}
