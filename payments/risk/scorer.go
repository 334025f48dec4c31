package risk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
)

// An Opinion is an outside scorer's answer.
type Opinion struct {
	Score   int      `json:"score"`
	Reasons []string `json:"reasons,omitempty"`
}

const maxReasons, longestReason = 10, 100

// Ask returns the scorer's opinion of a movement.
func (s *ScorerConfig) Ask(m *Movement, requestID string) (*Opinion, error) {
	ctx, cancel := context.WithTimeout(context.Background(), s.Timeout)
	defer cancel()
	body, err := json.Marshal(m)
	request, badURL := http.NewRequestWithContext(ctx, http.MethodPost, s.URL, bytes.NewReader(body))
	if err = errors.Join(err, badURL); err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + string(s.Token)}, "X-Request-Id": {requestID}}
	answer, err := s.client.Send(request)
	if err != nil {
		return nil, err
	}
	var said struct {
		Score   *float64 `json:"score"`
		Reasons []string `json:"reasons"`
	}
	if answer.Status != http.StatusOK || json.Unmarshal(answer.Body, &said) != nil || said.Score == nil || *said.Score < 0 || *said.Score > MaxScore {
		return nil, fmt.Errorf("it answered %d, and must answer 200 with a score from 0 to %d", answer.Status, MaxScore)
	}
	opinion := &Opinion{Score: int(math.Ceil(*said.Score))}
	var personal []string // Reasons are stored in the clear and for ever, and may quote what the scorer was told.
	for _, text := range []string{m.Email, m.Phone, m.IP, m.Device} {
		if text != "" {
			personal = append(personal, text, "***", strings.ToLower(text), "***")
		}
	}
	mask := strings.NewReplacer(personal...)
	for _, reason := range said.Reasons[:min(len(said.Reasons), maxReasons)] {
		opinion.Reasons = append(opinion.Reasons, fmt.Sprintf("%.*s", longestReason, mask.Replace(reason)))
	}
	return opinion, nil
}
