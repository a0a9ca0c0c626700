CREATE TABLE orders (id INTEGER PRIMARY KEY, user_id TEXT, item TEXT, price REAL);
INSERT INTO orders (user_id, item, price) VALUES ('user_123', '龙井茶', 88), ('user_123', 'teapot', 120.5), ('user_456', 'cup', 15);
