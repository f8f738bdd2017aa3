CREATE ROLE app LOGIN PASSWORD 'secret';
CREATE TABLE stock (id int PRIMARY KEY, quantity int NOT NULL);
CREATE TABLE payments (reference varchar(12) UNIQUE NOT NULL, amount numeric(8, 2), due date);
CREATE TABLE bookings (room int, nights daterange, EXCLUDE USING gist (nights WITH &&));
CREATE TABLE events (name text);
GRANT ALL ON ALL TABLES IN SCHEMA public TO app;
CREATE TABLE payroll (id int);
INSERT INTO stock VALUES (1, 5), (2, 5), (3, 5), (4, 5);
INSERT INTO payments VALUES ('PAY-4410');
INSERT INTO bookings VALUES (7, '[2025-03-01,2025-03-05)');
CREATE PROCEDURE withdraw(amount int) LANGUAGE plpgsql AS $$ BEGIN
  RAISE 'Insufficient funds: balance is 40, requested %', amount; END $$;
