CREATE DATABASE shop; USE shop;
CREATE USER app IDENTIFIED BY 'secret'; GRANT SELECT, INSERT, UPDATE, EXECUTE ON shop.* TO app;
CREATE TABLE stock (id int PRIMARY KEY, quantity int NOT NULL);
CREATE TABLE payments (reference varchar(12) UNIQUE NOT NULL, amount numeric(8, 2), due date);
CREATE TABLE events (name text);
INSERT INTO stock VALUES (1, 5), (2, 5), (3, 5), (4, 5);
INSERT INTO payments (reference) VALUES ('PAY-4410');
CREATE PROCEDURE reserve() SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'Item SKU-88 is out of stock';
