-- One schema for both databases. {text}, {blob}, {keyed} and {busy} are filled in by dialect.
-- Times are Unix milliseconds and amounts are minor units. A row with a partition moves with it.

CREATE TABLE cell (
    name       {text} NOT NULL,
    -- The oldest schema version whose programs may write. A migration that they could not honour raises it.
    min_writer BIGINT NOT NULL,
    life       {text} NOT NULL, -- Random, and new whenever the database is known to have gone back in time.
    storage    {text} NOT NULL  -- PostgreSQL's ids for its cluster and this table, which loading a dump changes.
);
INSERT INTO cell VALUES ('', 1, '', '');

-- Every write locks the rows of its partitions first. 256 is home, and 257 is for what is this cell's own.
CREATE TABLE partitions (
    partition   BIGINT NOT NULL PRIMARY KEY,
    owner       {text} NOT NULL,
    epoch       BIGINT NOT NULL,
    doubt       {text} NOT NULL,
    stage       {text} NOT NULL,
    move        {text} NOT NULL, -- JSON.
    restored_at BIGINT NOT NULL,
    seq         BIGINT NOT NULL, -- Of its latest journal record,
    head        {text} NOT NULL  -- and that record's hash.
) {busy};
WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 257)
INSERT INTO partitions SELECT n, '', 0, '', '', '', 0, 0, '' FROM numbers;

-- While a partition is leaving: each row written to it, for the cell that is copying it.
CREATE TABLE changes (
    id     {text} NOT NULL PRIMARY KEY,
    move   {text} NOT NULL,
    images {blob} NOT NULL
);

CREATE TABLE notes (
    name      {text} NOT NULL PRIMARY KEY,
    partition BIGINT NOT NULL,
    body      {text} NOT NULL -- JSON.
);

-- The append-only history: each event, ledger entry and operator's action.
CREATE TABLE journal (
    id         {text} NOT NULL PRIMARY KEY,
    partition  BIGINT NOT NULL,
    seq        BIGINT NOT NULL,
    at         BIGINT NOT NULL,
    type       {text} NOT NULL,
    merchant   {text} NOT NULL,
    user_id    {text} NOT NULL,
    object_id  {text} NOT NULL,
    object     {text} NOT NULL, -- JSON: the object as it then stood.
    operator   {text} NOT NULL,
    key_id     {text} NOT NULL,
    request_id {text} NOT NULL,
    origin     {text} NOT NULL, -- Sealed: the caller's address and device.
    was        {text} NOT NULL, -- The object's status before.
    risk       {text} NOT NULL, -- JSON, if any rule was true.
    currency   {text} NOT NULL,
    legs       {text} NOT NULL, -- JSON: the amount for each account. They sum to zero.
    available  BIGINT NOT NULL, -- If a leg is the user's wallet: its balance afterwards,
    held       BIGINT NOT NULL,
    previous   BIGINT NOT NULL, -- and the seq of its entry before, which spares an index.
    hash       {text} NOT NULL  -- Of the hash before, and all the columns above.
);
CREATE UNIQUE INDEX journal_position ON journal (partition, seq);
CREATE INDEX journal_by_payment ON journal (object_id) WHERE object_id >= 'pay_' AND object_id < 'reg'; -- And by refund.
CREATE INDEX journal_operators ON journal (id) WHERE operator <> '';
CREATE INDEX journal_risk_refusals ON journal (id) WHERE type = 'operator.risk_refusal';

CREATE TABLE idempotency_keys (
    digest      {text} NOT NULL PRIMARY KEY, -- Of merchant, user and key.
    partition   BIGINT NOT NULL,
    fingerprint {text} NOT NULL,             -- Of the call's content.
    object_id   {text} NOT NULL,
    refusal     {text} NOT NULL              -- JSON, if the call was refused.
) {keyed};

CREATE TABLE accounts (
    slice     {text} NOT NULL PRIMARY KEY,
    partition BIGINT NOT NULL,
    account   {text} NOT NULL,
    currency  {text} NOT NULL,
    balance   BIGINT NOT NULL
) {keyed} {busy};

-- This cell's use of each channel's daily cap.
CREATE TABLE cap_usage (
    channel  {text} NOT NULL,
    currency {text} NOT NULL,
    day      {text} NOT NULL,
    amount   BIGINT NOT NULL,
    PRIMARY KEY (channel, currency, day)
) {keyed} {busy};

CREATE TABLE wallets (
    merchant   {text} NOT NULL,
    user_id    {text} NOT NULL,
    partition  BIGINT NOT NULL,
    state      {text} NOT NULL,
    balances   {text} NOT NULL, -- JSON.
    last_entry BIGINT NOT NULL,
    history    {blob} NOT NULL, -- What the risk checks remember of the user.
    PRIMARY KEY (merchant, user_id)
) {keyed} {busy};

CREATE TABLE payments (
    id            {text} NOT NULL PRIMARY KEY,
    partition     BIGINT NOT NULL,
    merchant      {text} NOT NULL,
    user_id       {text} NOT NULL,
    order_no      {text} NOT NULL,
    purpose       {text} NOT NULL,
    amount        BIGINT NOT NULL,
    currency      {text} NOT NULL,
    method        {text} NOT NULL,
    description   {text} NOT NULL,
    metadata      {text} NOT NULL, -- JSON.
    return_url    {text} NOT NULL,
    created_at    BIGINT NOT NULL,
    expires_at    BIGINT NOT NULL,
    payer         {text} NOT NULL, -- JSON, masked.
    sealed_payer  {text} NOT NULL,
    origin        {text} NOT NULL, -- Sealed.
    risk          {text} NOT NULL, -- JSON.
    status        {text} NOT NULL,
    reason        {text} NOT NULL,
    attempts      {text} NOT NULL, -- JSON.
    next_action   {text} NOT NULL, -- JSON.
    payment_token {text} NOT NULL, -- Sealed.
    closing       BIGINT NOT NULL,
    refunded      BIGINT NOT NULL,
    refunding     BIGINT NOT NULL,
    version       BIGINT NOT NULL,
    updated_at    BIGINT NOT NULL,
    due_at        BIGINT NOT NULL, -- When to ask the channel next; 0 for never.
    polls         BIGINT NOT NULL
);
CREATE INDEX payments_by_order ON payments (merchant, order_no, user_id);
-- These two conditions are always true. They keep each index to the list that names its condition: while the
-- table is small PostgreSQL finds all indexes alike, and a plan that took one of these would stay as it grew.
CREATE INDEX payments_by_user ON payments (merchant, user_id, id) WHERE amount > 0;
CREATE INDEX payments_by_merchant ON payments (merchant, id) WHERE partition >= 0;
CREATE INDEX payments_due ON payments (due_at) WHERE due_at > 0;

CREATE TABLE refunds (
    id         {text} NOT NULL PRIMARY KEY,
    partition  BIGINT NOT NULL,
    payment_id {text} NOT NULL,
    merchant   {text} NOT NULL,
    user_id    {text} NOT NULL,
    amount     BIGINT NOT NULL,
    currency   {text} NOT NULL,
    attempt    BIGINT NOT NULL,
    surplus    BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    status     {text} NOT NULL,
    reason     {text} NOT NULL,
    channel_id {text} NOT NULL,
    paid_at    BIGINT NOT NULL,
    unsent     BIGINT NOT NULL,
    version    BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    due_at     BIGINT NOT NULL,
    polls      BIGINT NOT NULL
);
CREATE INDEX refunds_by_payment ON refunds (payment_id);
CREATE INDEX refunds_due ON refunds (due_at) WHERE due_at > 0;

CREATE TABLE holds (
    merchant   {text} NOT NULL,
    user_id    {text} NOT NULL,
    name       {text} NOT NULL,
    partition  BIGINT NOT NULL,
    id         {text} NOT NULL,
    created_at BIGINT NOT NULL,
    amount     BIGINT NOT NULL,
    currency   {text} NOT NULL,
    expires_at BIGINT NOT NULL,
    status     {text} NOT NULL,
    confirmed  BIGINT NOT NULL,
    reason     {text} NOT NULL,
    version    BIGINT NOT NULL,
    PRIMARY KEY (merchant, user_id, name)
);
CREATE INDEX holds_due ON holds (expires_at) WHERE status = 'held';

CREATE TABLE transfers (
    id          {text} NOT NULL PRIMARY KEY,
    partition   BIGINT NOT NULL,
    merchant    {text} NOT NULL,
    user_id     {text} NOT NULL,
    to_user     {text} NOT NULL,
    amount      BIGINT NOT NULL,
    currency    {text} NOT NULL,
    created_at  BIGINT NOT NULL,
    key_digest  {text} NOT NULL, -- These two are as in idempotency_keys.
    fingerprint {text} NOT NULL,
    shortfall   BIGINT NOT NULL, -- What the wallet lacked, if it was booked again after a restore.
    status      {text} NOT NULL,
    reason      {text} NOT NULL,
    version     BIGINT NOT NULL,
    due_at      BIGINT NOT NULL  -- When to ask the receiver's cell next; 0 for never.
) {keyed};
CREATE INDEX transfers_due ON transfers (due_at) WHERE due_at > 0;

-- The receiver's answer, for good, to each transfer.
CREATE TABLE arrivals (
    id        {text} NOT NULL PRIMARY KEY,
    partition BIGINT NOT NULL,
    refusal   {text} NOT NULL,
    transfer  {text} NOT NULL -- JSON.
) {keyed};

-- Every message to and from a channel, sealed.
CREATE TABLE exchanges (
    id         {text} NOT NULL PRIMARY KEY,
    partition  BIGINT NOT NULL,
    at         BIGINT NOT NULL,
    payment_id {text} NOT NULL,
    reference  {text} NOT NULL,
    channel    {text} NOT NULL,
    source     {text} NOT NULL,
    outcome    {text} NOT NULL,
    mismatch   {text} NOT NULL, -- Why it fits none of our records. Such a row is never pruned.
    sent       {blob} NOT NULL,
    received   {blob} NOT NULL
);
CREATE INDEX exchanges_by_payment ON exchanges (payment_id);
CREATE INDEX exchanges_unmatched ON exchanges (id) WHERE mismatch <> '';

-- The outbox: one row for each event and webhook endpoint.
CREATE TABLE deliveries (
    id        {text} NOT NULL PRIMARY KEY,
    partition BIGINT NOT NULL,
    event_id  {text} NOT NULL,
    merchant  {text} NOT NULL,
    endpoint  {text} NOT NULL,
    state     {text} NOT NULL,
    attempts  BIGINT NOT NULL,
    result    {text} NOT NULL,
    due_at    BIGINT NOT NULL
) {keyed};
CREATE INDEX deliveries_due ON deliveries (merchant, endpoint, due_at) WHERE due_at > 0;
CREATE INDEX deliveries_by_event ON deliveries (event_id);
CREATE INDEX deliveries_dead ON deliveries (merchant, id) WHERE state = 'dead';

-- Each attempt and refund that has succeeded, in the order that a statement is matched in.
CREATE TABLE movements (
    channel    {text} NOT NULL,
    at         {text} NOT NULL, -- 13 digits.
    reference  {text} NOT NULL,
    partition  BIGINT NOT NULL,
    amount     BIGINT NOT NULL,
    currency   {text} NOT NULL,
    fee        BIGINT NOT NULL,
    channel_id {text} NOT NULL,
    heard_by   {text} NOT NULL, -- How its one word came; empty once it has a second.
    due_at     BIGINT NOT NULL, -- When to ask for that; 0 for never.
    PRIMARY KEY (channel, at, reference)
) {keyed};
CREATE INDEX movements_due ON movements (channel, due_at) WHERE due_at > 0;

-- Each reference that did not simply agree with its channel.
CREATE TABLE cases (
    id        {text} NOT NULL PRIMARY KEY,
    partition BIGINT NOT NULL,
    position  {text} NOT NULL,
    channel   {text} NOT NULL,
    state     {text} NOT NULL,
    priority  {text} NOT NULL,
    opened_at BIGINT NOT NULL,
    first_day {text} NOT NULL, -- The days whose statements bear on it.
    last_day  {text} NOT NULL,
    proposal  {text} NOT NULL, -- JSON.
    body      {text} NOT NULL  -- JSON: the whole case.
);
CREATE INDEX cases_by_state ON cases (state, position);
CREATE INDEX cases_by_day ON cases (channel, last_day);
CREATE INDEX cases_proposed ON cases (position) WHERE proposal <> '';

CREATE TABLE settlements (
    id          {text} NOT NULL PRIMARY KEY,
    partition   BIGINT NOT NULL,
    merchant    {text} NOT NULL,
    currency    {text} NOT NULL,
    day         {text} NOT NULL,
    gross       BIGINT NOT NULL,
    refunds     BIGINT NOT NULL,
    fees        BIGINT NOT NULL,
    adjustments BIGINT NOT NULL,
    net         BIGINT NOT NULL,
    entries     BIGINT NOT NULL,
    created_at  BIGINT NOT NULL
);
CREATE INDEX settlements_by_merchant ON settlements (merchant, id);
