package bench

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/valyala/fasthttp"

	"tollgate/internal/conf"
	"tollgate/internal/problem"
	"tollgate/internal/sign"
	"tollgate/internal/sock"
)

// A sender is one connection's worth of load. It writes requests by hand, because whatever it spends
// is taken from the machine that it measures.
type sender struct {
	load *Load
	key  *sign.Key

	conn     net.Conn
	reader   *bufio.Reader
	response fasthttp.Response

	head, bodyEnd []byte // The parts that never change.
	text          sign.Text
	request       []byte
}

const serialDigits = 10

func newSender(l *Load, key *sign.Key) *sender {
	s := &sender{load: l, key: key, reader: bufio.NewReaderSize(nil, 8<<10)}
	s.head = fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\n%s: %s",
		l.Path, l.Target.Authority(), sign.HeaderKeyID, l.KeyID)
	s.text = sign.Text{Method: []byte(http.MethodPost), Target: []byte(l.Path), Nonce: []byte(rand.Text()[:32-serialDigits] + "0000000000")}
	s.bodyEnd = fmt.Appendf(nil, `","amount":%d,"currency":"USD","method":%q,"description":"Load test"}`, l.Amount, l.Method)
	padding := l.BodyBytes - len(`{"order_no":"`) - len(s.text.Nonce) - len(s.bodyEnd)
	s.bodyEnd = append(s.bodyEnd, bytes.Repeat([]byte(" "), max(padding, 0))...)
	return s
}

func (s *sender) connect() (err error) {
	s.conn, _, err = sock.Dial(s.load.Target.Address(), s.load.TLS, s.load.Timeout)
	s.reader.Reset(s.conn)
	return err
}

func (s *sender) disconnect() {
	if s.conn != nil {
		_ = s.conn.Close()
		s.conn = nil
	}
}

// build makes the nth request. One unique text serves as its nonce, idempotency key and order number.
func (s *sender) build(n int64) []byte {
	t, user := &s.text, &s.load.Users[n%int64(len(s.load.Users))]
	for i := range serialDigits {
		t.Nonce[len(t.Nonce)-1-i], n = byte('a'+n%16), n/16
	}
	t.IdempotencyKey = t.Nonce
	t.Timestamp = strconv.AppendInt(t.Timestamp[:0], time.Now().UnixMilli(), 10)
	t.User = append(t.User[:0], user.Name...)
	t.Body = append(append(append(t.Body[:0], `{"order_no":"`...), t.Nonce...), s.bodyEnd...)

	r := s.request[:0]
	r = append(r, s.head...)
	if user.Token != "" {
		r = append(append(r, "\r\nAuthorization: Bearer "...), user.Token...)
	} else {
		r = append(append(r, "\r\n"+sign.HeaderUser+": "...), user.Name...)
	}
	r = append(append(r, "\r\n"+sign.HeaderTimestamp+": "...), t.Timestamp...)
	r = append(append(r, "\r\n"+sign.HeaderNonce+": "...), t.Nonce...)
	r = append(append(r, "\r\n"+sign.HeaderIdempotencyKey+": "...), t.IdempotencyKey...)
	r = s.key.AppendSignature(append(r, "\r\n"+sign.HeaderSignature+": "...), t)
	r = strconv.AppendInt(append(r, "\r\nContent-Length: "...), int64(len(t.Body)), 10)
	s.request = append(append(r, "\r\n\r\n"...), t.Body...)
	return s.request
}

// send makes the nth request, and says how it failed, if it did.
func (s *sender) send(n int64, due time.Time) (failure string) {
	deadline := due.Add(s.load.Timeout)
	if s.load.Rate > 0 && time.Now().After(deadline) {
		return "no connection came free in time"
	}
	status, err := s.exchange(s.build(n), deadline)
	if err != nil {
		return networkFailure(err)
	}
	if status < http.StatusMultipleChoices {
		if !bytes.Contains(s.response.Body(), s.load.Expect) {
			return "the answer lacks " + string(s.load.Expect)
		}
		return ""
	}
	var refusal problem.Body
	if json.Unmarshal(s.response.Body(), &refusal) != nil || !conf.IsName(refusal.Code) {
		refusal.Code = http.StatusText(status)
	}
	return strconv.Itoa(status) + " " + refusal.Code
}

func (s *sender) exchange(request []byte, deadline time.Time) (status int, err error) {
	if s.conn == nil {
		if err = s.connect(); err != nil {
			return 0, err
		}
	}
	if err = s.conn.SetDeadline(deadline); err == nil {
		_, err = s.conn.Write(request)
	}
	if err == nil {
		err = s.response.ReadLimitBody(s.reader, 1<<20)
	}
	if err != nil || s.response.ConnectionClose() {
		s.disconnect()
	}
	return s.response.StatusCode(), err
}
