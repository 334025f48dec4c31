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

	"tollgate/client"
	"tollgate/gateway"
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
	staleAt  time.Time // When the target may give up on it.
	reader   *bufio.Reader
	response fasthttp.Response

	head, bodyEnd []byte // The parts that never change.
	text          sign.Text
	request       []byte
}

const (
	serialDigits = 10
	// These are within a gateway's default read_timeout, which bounds the wait for a first request, and its idle_timeout.
	longestUnused, longestIdle = 8 * time.Second, time.Minute
)

func newSender(l *Load, key *sign.Key) *sender {
	s := &sender{load: l, key: key, reader: bufio.NewReaderSize(nil, 8<<10)}
	s.head = fmt.Appendf(nil, " HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\n%s: %s", l.Target.Authority(), sign.HeaderKeyID, l.KeyID)
	if l.Shadow {
		s.head = append(s.head, "\r\n"+gateway.HeaderPressureMark+": true"...)
	}
	s.text = sign.Text{Method: []byte(http.MethodPost), Target: []byte(l.Path), Nonce: []byte(rand.Text()[:32-serialDigits] + "0000000000")}
	s.bodyEnd = fmt.Appendf(nil, `","amount":%d,"currency":"USD","method":%q,"description":"Load test"}`, l.Amount, l.Method)
	padding := l.BodyBytes - len(`{"order_no":"`) - len(s.text.Nonce) - len(s.bodyEnd)
	s.bodyEnd = append(s.bodyEnd, bytes.Repeat([]byte(" "), max(padding, 0))...)
	return s
}

func (s *sender) connect() (err error) {
	s.conn, _, err = sock.Dial(s.load.Target.Address(), s.load.secure(), s.load.Timeout)
	s.reader.Reset(s.conn)
	s.staleAt = time.Now().Add(longestUnused)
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
	t := &s.text
	s.number(n)
	t.Body = append(append(append(t.Body[:0], `{"order_no":"`...), t.Nonce...), s.bodyEnd...)
	return s.signAs(&s.load.Users[n%int64(len(s.load.Users))])
}

// buildStep makes the nth request of a mix.
func (s *sender) buildStep(step step, n int64) []byte {
	t, l := &s.text, s.load
	s.number(n)
	t.Method, t.Target, t.Body = append(t.Method[:0], http.MethodPost...), t.Target[:0], t.Body[:0]
	switch step.kind {
	case paying:
		t.Target = append(t.Target, l.Path...)
		t.Body = fmt.Appendf(t.Body, `{"order_no":"%s","amount":%d,"currency":"USD","method":%q,"description":"Load test"}`, step.order.number, step.amount, l.Method)
		t.Body = fmt.Appendf(t.Body, "%*s", max(l.BodyBytes-len(t.Body), 0), "")
	case querying:
		t.Method, t.Target = append(t.Method[:0], http.MethodGet...), append(t.Target, "/v1/payments/"+step.order.id...)
	case refunding:
		t.Target, t.Body = append(t.Target, "/v1/payments/"+step.order.id+"/refunds"...), fmt.Appendf(t.Body, `{"amount":%d}`, step.amount)
	}
	return s.signAs(step.order.user)
}

func (s *sender) number(n int64) {
	t := &s.text
	for i := range serialDigits {
		t.Nonce[len(t.Nonce)-1-i], n = byte('a'+n%16), n/16
	}
	t.IdempotencyKey = t.Nonce
}

func (s *sender) signAs(user *User) []byte {
	t := &s.text
	t.Timestamp = strconv.AppendInt(t.Timestamp[:0], time.Now().UnixMilli(), 10)
	t.User = append(t.User[:0], user.Name...)

	r := append(append(append(s.request[:0], t.Method...), ' '), t.Target...)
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
	if failure = s.deliver(s.build(n), due); failure == "" && !bytes.Contains(s.response.Body(), s.load.Expect) {
		return "the answer lacks " + string(s.load.Expect)
	}
	return failure
}

// take is send for a step of a mix.
func (s *sender) take(step step, n int64, due time.Time) (failure string) {
	failure = s.deliver(s.buildStep(step, n), due)
	if step.kind != paying {
		return failure
	}
	defer close(step.order.answered)
	if failure != "" {
		return failure
	}
	var payment struct {
		ID     string        `json:"id"`
		Status client.Status `json:"status"`
	}
	if json.Unmarshal(s.response.Body(), &payment) != nil || !conf.IsName(payment.ID) {
		return "the answer is no payment"
	}
	step.order.id, step.order.paid = payment.ID, payment.Status == client.Succeeded
	return ""
}

func (s *sender) deliver(request []byte, due time.Time) (failure string) {
	deadline := due.Add(s.load.Timeout)
	if s.load.paced() && time.Now().After(deadline) {
		return "no connection came free in time"
	}
	if due.After(s.staleAt) {
		s.disconnect()
	}
	status, err := s.exchange(request, deadline)
	s.staleAt = due.Add(longestIdle)
	if err != nil {
		return networkFailure(err)
	} else if status < http.StatusMultipleChoices {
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
